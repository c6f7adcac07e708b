package io.jccl.spark;

import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Dataset;
import org.jspecify.annotations.Nullable;

/**
 * Runs the partitions of an RDD or Dataset as the ranks of a communicator. Instances are immutable.
 *
 * {@snippet :
 * List<Long> totals = SparkRanks.of(data).run((comm, rows) -> {
 *   long[] count = {0};
 *   rows.forEachRemaining(row -> count[0]++);
 *   comm.allReduce(Buffer.of(count), Buffer.of(count), ReduceOp.SUM);
 *   return count[0];
 * });
 * }
 *
 * @param <T> the type of the rows
 */
public final class SparkRanks<T> {
  private final RDD<T> data;
  private final Map<String, String> settings;

  private SparkRanks(RDD<T> data, Map<String, String> settings) {
    this.data = data;
    this.settings = settings;
  }

  /**
   * Makes each partition a rank.
   *
   * @param <T> the type of the rows
   * @param data the partitions, at most as many as Spark can run tasks at once
   * @return the ranks
   */
  public static <T> SparkRanks<T> of(RDD<T> data) {
    return new SparkRanks<>(checkNotNull(data, "data"), Map.of());
  }

  /**
   * Like {@link #of(RDD)}.
   *
   * @param <T> the type of the rows
   * @param data the partitions
   * @return the ranks
   */
  public static <T> SparkRanks<T> of(JavaRDD<T> data) {
    return of(checkNotNull(data, "data").rdd());
  }

  /**
   * Like {@link #of(RDD)}.
   *
   * @param <T> the type of the rows
   * @param data the partitions
   * @return the ranks
   */
  public static <T> SparkRanks<T> of(Dataset<T> data) {
    return of(checkNotNull(data, "data").rdd());
  }

  /**
   * Configures every rank. What is not set here comes from the executors' environment.
   *
   * @param config a configuration without a device, since Spark assigns the devices
   * @return the same partitions, with this configuration in place of any earlier one
   */
  public SparkRanks<T> with(Config config) {
    if (checkNotNull(config, "config").device().isPresent()) {
      throw new IllegalArgumentException(
          "config has a device; expected none, as spark.task.resource.gpu.amount assigns them");
    }
    return new SparkRanks<>(data, config.settings());
  }

  /**
   * Runs a function on all partitions at once, in a barrier stage, and waits for it. If one task
   * fails, all end, and Spark tries the stage again as it would any other. An interrupt cancels the
   * job and makes this method throw, with the thread's interrupt flag still set.
   *
   * @param <R> the type of the results
   * @param function what each rank does
   * @return each rank's result, in rank order
   * @throws JcclException if there are too few task slots, or if the job fails or is cancelled. Its
   *     cause is then the first exception of the last attempt, or else Spark's own.
   */
  public <R extends @Nullable Object> List<R> run(RankFunction<T, R> function) {
    return new BarrierJob<>(data, new RankTask<>(checkNotNull(function, "function"), settings))
        .run();
  }

  /**
   * {@return the GPU that Spark assigned to the current task} Call this in a {@link RankFunction},
   * whose communicator uses the same GPU.
   */
  public static Optional<CudaDevice> device() {
    TaskContext task = TaskContext.get();
    if (task == null) {
      throw new IllegalStateException("only the thread of a Spark task has a device");
    }
    return AssignedGpu.of(task);
  }

  private static <V> V checkNotNull(@Nullable V argument, String name) {
    if (argument == null) {
      throw new IllegalArgumentException(name + " is null");
    }
    return argument;
  }
}
