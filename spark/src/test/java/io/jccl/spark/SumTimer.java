package io.jccl.spark;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.ReduceOp;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.jspecify.annotations.Nullable;

/**
 * Times a sum over two executors for bench/run.py. It is among the tests because it uses their
 * cluster. Each input line has a method ({@code spark} or {@code tcp}), the bytes of a vector and a
 * number of iterations.
 */
final class SumTimer {
  private final JavaSparkContext spark;

  /**
   * Each executor holds one vector of random numbers, which no codec can compress. Its first and
   * last elements are 1 on one executor and 2 on the other.
   */
  private final JavaRDD<double[]> vectors;

  private SumTimer(JavaSparkContext spark, int bytes) {
    this.spark = spark;
    vectors = spark.parallelize(List.of(1, 2), 2).map(first -> vector(first, bytes)).cache();
    vectors.count();
  }

  static void main(String[] args) throws IOException, InterruptedException {
    try (LocalSparkCluster cluster = new LocalSparkCluster(Path.of(args[0]), "warn");
        JavaSparkContext spark = new JavaSparkContext(tuned(cluster.conf("sum", 1)))) {
      for (String line; (line = IO.readln()) != null; ) {
        String[] words = line.split(" ", -1);
        SumTimer timer = new SumTimer(spark, Integer.parseInt(words[1]));
        timer.printMedian(words[0], Integer.parseInt(words[2]));
        timer.vectors.unpersist(true);
      }
    }
  }

  /** Sets what a user who sums long vectors would set. Kryo is no faster for a double[]. */
  private static SparkConf tuned(SparkConf conf) {
    return conf.remove("spark.executor.extraJavaOptions")
        .set("spark.executor.memory", "3g")
        .set("spark.broadcast.compress", "false")
        .set("spark.broadcast.checksum", "false");
  }

  private void printMedian(String method, int iterations) {
    double[] nanos = method.equals("spark") ? aggregate(iterations) : allReduce(iterations);
    Arrays.sort(nanos);
    System.out.printf(Locale.ROOT, "iteration %.3f%n", nanos[iterations / 2] / 1e3);
  }

  /**
   * Runs one job for each iteration, whose tasks fetch the previous sum. As in MLlib, no zeros are
   * sent.
   */
  private double[] aggregate(int iterations) {
    double[] nanos = new double[iterations];
    Broadcast<double[]> sum = spark.broadcast(new double[] {3});
    for (int i = -1; i < iterations; i++) { // The first job has no sum to fetch, and is not timed.
      long start = System.nanoTime();
      Broadcast<double[]> last = sum;
      double[] total =
          vectors.treeAggregate(
              null,
              (_, vector) -> {
                check(last.value());
                return vector;
              },
              SumTimer::add);
      sum = spark.broadcast(total);
      last.destroy(false);
      nanos[Math.max(i, 0)] = System.nanoTime() - start;
    }
    sum.destroy(true);
    return nanos;
  }

  private double[] allReduce(int iterations) {
    Config config = Config.builder().set("NCCL_SHM_DISABLE", "1").build();
    return SparkRanks.of(vectors)
        .with(config)
        .run((comm, rows) -> iterate(comm, rows.next(), iterations))
        .getFirst();
  }

  /** Returns each iteration's time on the slower rank. */
  private static double[] iterate(Communicator comm, double[] vector, int iterations) {
    double[] nanos = new double[iterations];
    double[] sum = new double[vector.length];
    comm.barrier();
    for (int i = 0; i < iterations; i++) {
      long start = System.nanoTime();
      sum[0] = 0;
      comm.allReduce(Buffer.of(vector), Buffer.of(sum), ReduceOp.SUM);
      check(sum);
      nanos[i] = System.nanoTime() - start;
    }
    comm.allReduce(Buffer.of(nanos), Buffer.of(nanos), ReduceOp.MAX);
    return nanos;
  }

  private static double[] add(double @Nullable [] sum, double[] vector) {
    if (sum == null) {
      return vector;
    }
    for (int i = 0; i < sum.length; i++) {
      sum[i] += vector[i];
    }
    return sum;
  }

  private static double[] vector(int first, int bytes) {
    double[] vector = new Random(1).doubles(bytes / Double.BYTES).toArray();
    vector[0] = first;
    vector[vector.length - 1] = first;
    return vector;
  }

  private static void check(double[] sum) {
    if (sum[0] != 3 || sum[sum.length - 1] != 3) {
      throw new IllegalStateException("the sum is wrong");
    }
  }
}
