package io.jccl.spark;

import com.sun.management.ThreadMXBean;
import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.ReduceOp;
import java.io.IOException;
import java.lang.management.ManagementFactory;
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
 * For bench/run.py, and here because it needs the tests' cluster. A request is a way ({@code
 * spark}, {@code tcp} or {@code shm}), a vector's bytes and a number of iterations.
 */
final class SumTimer {
  private final JavaSparkContext spark;

  /** One in each executor: the same noise, which no codec shortens, with 1 or 2 at both ends. */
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
        timer.answer(words[0], Integer.parseInt(words[2]));
        timer.vectors.unpersist(true);
      }
    }
  }

  /** What a user who sums long vectors would set. Kryo is no faster for a double[]. */
  private static SparkConf tuned(SparkConf conf) {
    return conf.remove("spark.executor.extraJavaOptions")
        .set("spark.executor.memory", "3g")
        .set("spark.broadcast.compress", "false")
        .set("spark.broadcast.checksum", "false");
  }

  private void answer(String way, int iterations) {
    long garbage = garbage();
    long start = System.nanoTime();
    double[] nanos = way.equals("spark") ? aggregate(iterations) : allReduce(way, iterations);
    double seconds = (System.nanoTime() - start) / 1e9;
    Arrays.sort(nanos);
    System.out.printf(
        Locale.ROOT,
        "iteration %.3f%nseconds %.3f%ndriver %d%nend%n",
        nanos[iterations / 2] / 1e3,
        seconds,
        garbage() - garbage);
  }

  /** One job an iteration, whose tasks fetch the sum before. As in MLlib, no zeros are sent. */
  private double[] aggregate(int iterations) {
    double[] nanos = new double[iterations];
    Broadcast<double[]> sum = spark.broadcast(new double[] {3});
    for (int i = -1; i < iterations; i++) { // the first has no vector to fetch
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

  private double[] allReduce(String way, int iterations) {
    Config config = Config.builder().set("NCCL_SHM_DISABLE", way.equals("tcp") ? "1" : "0").build();
    return SparkRanks.of(vectors)
        .with(config)
        .run((comm, rows) -> iterate(comm, rows.next(), iterations))
        .getFirst();
  }

  /** Each iteration's time on the slower rank. */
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

  /** The bytes that the driver has ever allocated on its heap. */
  private static long garbage() {
    return ((ThreadMXBean) ManagementFactory.getThreadMXBean()).getTotalThreadAllocatedBytes();
  }
}
