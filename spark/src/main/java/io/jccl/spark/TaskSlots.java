package io.jccl.spark;

import io.jccl.JcclException;
import java.time.Duration;
import java.util.function.BooleanSupplier;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.resource.ResourceProfile;

/**
 * Checks that Spark can run one task per partition at the same time. Spark itself takes ten minutes
 * to reject a new stage that does not fit, and lets a retried stage wait forever.
 */
final class TaskSlots {
  private static final String WAIT_TIME_KEY = "spark.scheduler.maxRegisteredResourcesWaitingTime";
  private static final Duration POLL_INTERVAL = Duration.ofMillis(50);

  private TaskSlots() {}

  /**
   * Waits for executors that are still starting or being replaced, as long as {@code needed} holds.
   */
  static void await(RDD<?> data, BooleanSupplier needed) throws InterruptedException {
    SparkContext spark = data.context();
    long timeoutMillis = spark.isLocal() ? 0 : spark.getConf().getTimeAsMs(WAIT_TIME_KEY, "30s");
    long startNanos = System.nanoTime();
    while (needed.getAsBoolean() && !spark.isStopped()) {
      int slots = count(data);
      if (slots >= data.getNumPartitions()) {
        return;
      }
      if ((System.nanoTime() - startNanos) / 1_000_000 >= timeoutMillis) {
        throw tooFewSlots(data.getNumPartitions(), slots, timeoutMillis);
      }
      Thread.sleep(POLL_INTERVAL);
    }
  }

  private static int count(RDD<?> data) {
    SparkContext spark = data.context();
    ResourceProfile profile = data.getResourceProfile();
    return spark.maxNumConcurrentTasks(
        profile != null ? profile : spark.resourceProfileManager().defaultResourceProfile());
  }

  private static JcclException tooFewSlots(int ranks, int slots, long timeoutMillis) {
    return new JcclException(
        ResultCodes.INVALID_USAGE,
        "%d partitions must run at once, and Spark has %d task slots; ".formatted(ranks, slots)
            + (slots == 0 ? "" : "use repartition(%d), or ".formatted(slots))
            + "give the application more cores"
            + (timeoutMillis == 0
                ? ""
                : ". Too few executors started within %d ms, which %s sets"
                    .formatted(timeoutMillis, WAIT_TIME_KEY)));
  }
}
