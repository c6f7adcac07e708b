package spark;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import io.jccl.spark.SparkRanks;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import training.Images;
import training.Options;

/**
 * Fits softmax regression to Fashion-MNIST twice: with all-reduce in one stage, and with a job for
 * each step. docs/spark.md has the command.
 */
public final class TrainOnSpark {
  private static final int PARTITIONS = 2;

  private TrainOnSpark() {}

  public static void main(String[] args) {
    try {
      Options options = Options.parse(args, 300);
      compare(options, Sample.share(Images.test(options.data()), 0, 1));
    } catch (IllegalArgumentException | IOException e) {
      System.err.println(e.getMessage());
      System.exit(2);
    }
  }

  private static void compare(Options options, List<Sample> test) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("softmax"))) {
      JavaRDD<Sample> samples = load(spark, options.data().toAbsolutePath().toString());
      int steps = options.steps();
      double[] allReduceWeights = report("allReduce", test, () -> withAllReduce(samples, steps));
      double[] aggregateWeights =
          report("treeAggregate", test, () -> withTreeAggregate(spark, samples, steps));
      double[] differences = new double[allReduceWeights.length];
      Arrays.setAll(differences, i -> Math.abs(allReduceWeights[i] - aggregateWeights[i]));
      IO.println("weights differ by at most " + Arrays.stream(differences).max().orElseThrow());
    }
  }

  /** Makes each executor read its own share, before either method is timed. */
  private static JavaRDD<Sample> load(JavaSparkContext spark, String folder) {
    JavaRDD<Sample> samples =
        spark
            .parallelize(IntStream.range(0, PARTITIONS).boxed().toList(), PARTITIONS)
            .flatMap(
                part -> Sample.share(Images.training(Path.of(folder)), part, PARTITIONS).iterator())
            .cache();
    IO.println(samples.count() + " pictures");
    return samples;
  }

  private static double[] withAllReduce(JavaRDD<Sample> samples, int steps) {
    return SparkRanks.of(samples).run((comm, rows) -> train(comm, rows, steps)).getFirst();
  }

  /** Every rank gets the same sum and makes the same update, so the weights are never sent. */
  private static double[] train(Communicator comm, Iterator<Sample> rows, int steps) {
    List<Sample> samples = new ArrayList<>();
    rows.forEachRemaining(samples::add);
    double[] weights = Softmax.newWeights();
    for (int step = 0; step < steps; step++) {
      double[] gradient = Softmax.newGradient();
      for (Sample sample : samples) {
        if (sample.batch == step % Sample.BATCHES) {
          Softmax.addGradient(gradient, weights, sample);
        }
      }
      comm.allReduce(Buffer.of(gradient), Buffer.of(gradient), ReduceOp.SUM);
      Softmax.descend(weights, gradient, step, steps);
    }
    return weights;
  }

  private static double[] withTreeAggregate(
      JavaSparkContext spark, JavaRDD<Sample> samples, int steps) {
    double[] weights = Softmax.newWeights();
    for (int step = 0; step < steps; step++) {
      int batch = step % Sample.BATCHES;
      Broadcast<double[]> current = spark.broadcast(weights);
      double[] gradient =
          samples
              .filter(sample -> sample.batch == batch)
              .treeAggregate(
                  Softmax.newGradient(),
                  (sum, sample) -> Softmax.addGradient(sum, current.value(), sample),
                  (sum, other) -> {
                    Arrays.setAll(sum, i -> sum[i] + other[i]);
                    return sum;
                  });
      current.destroy();
      Softmax.descend(weights, gradient, step, steps);
    }
    return weights;
  }

  private static double[] report(String method, List<Sample> test, Supplier<double[]> training) {
    long start = System.nanoTime();
    double[] weights = training.get();
    double seconds = (System.nanoTime() - start) / 1e9;
    System.out.printf(
        Locale.ROOT,
        "%-13s %5.1f s, test accuracy %.2f%%%n",
        method,
        seconds,
        100 * Softmax.accuracy(weights, test));
    return weights;
  }
}
