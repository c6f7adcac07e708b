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
  private static final String PATIENCE = "spark.scheduler.maxRegisteredResourcesWaitingTime";
  private static final Duration PAUSE = Duration.ofMillis(50);

  private TaskSlots() {}

  /**
   * Waits for executors that are still starting or being replaced, as long as {@code needed} holds.
   */
  static void await(RDD<?> data, BooleanSupplier needed) throws InterruptedException {
    SparkContext spark = data.context();
    long millis = spark.isLocal() ? 0 : spark.getConf().getTimeAsMs(PATIENCE, "30s");
    long start = System.nanoTime();
    while (needed.getAsBoolean() && !spark.isStopped()) {
      int slots = count(data);
      if (slots >= data.getNumPartitions()) {
        return;
      }
      if ((System.nanoTime() - start) / 1_000_000 >= millis) {
        throw tooFew(data.getNumPartitions(), slots, millis);
      }
      Thread.sleep(PAUSE);
    }
  }

  private static int count(RDD<?> data) {
    SparkContext spark = data.context();
    ResourceProfile own = data.getResourceProfile();
    return spark.maxNumConcurrentTasks(
        own != null ? own : spark.resourceProfileManager().defaultResourceProfile());
  }

  private static JcclException tooFew(int ranks, int slots, long millis) {
    return new JcclException(
        ResultCodes.INVALID_USAGE,
        "%d partitions must run at once, and Spark has %d task slots; ".formatted(ranks, slots)
            + (slots == 0 ? "" : "use repartition(%d), or ".formatted(slots))
            + "give the application more cores"
            + (millis == 0
                ? ""
                : ". Too few executors started within %d ms, which %s sets"
                    .formatted(millis, PATIENCE)));
  }
}
