package io.jccl.spark;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import org.apache.spark.ExceptionFailure;
import org.apache.spark.SparkContext;
import org.apache.spark.Success$;
import org.apache.spark.TaskKilled;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.StageInfo;
import org.jspecify.annotations.Nullable;

/**
 * Captures the exception that failed a barrier stage, since Spark itself passes on only its text.
 */
final class FailureListener extends SparkListener implements AutoCloseable {
  /**
   * How long to wait for the job's end event. Events arrive late, and a busy Spark driver drops
   * some.
   */
  private static final long JOB_END_TIMEOUT_SECONDS = 5;

  private final SparkContext spark;
  private final int rddId;
  private final CountDownLatch jobEnd = new CountDownLatch(1);
  private volatile @Nullable Throwable cause;

  // Only the thread that delivers events uses these.
  private int jobId = -1;
  private @Nullable StageInfo attempt;

  private FailureListener(RDD<?> barrier) {
    spark = barrier.context();
    rddId = barrier.id();
  }

  static FailureListener of(RDD<?> barrier) {
    FailureListener listener = new FailureListener(barrier);
    listener.spark.addSparkListener(listener);
    return listener;
  }

  /**
   * Returns the exception of the first task that failed in the last attempt. Call this after the
   * job has failed.
   */
  Optional<Throwable> cause() throws InterruptedException {
    boolean _ = jobEnd.await(JOB_END_TIMEOUT_SECONDS, SECONDS);
    return Optional.ofNullable(cause);
  }

  @Override
  public void onJobStart(SparkListenerJobStart start) {
    if (start.stageInfos().exists(this::isBarrierStage)) {
      jobId = start.jobId();
    }
  }

  @Override
  public void onStageSubmitted(SparkListenerStageSubmitted submitted) {
    if (isBarrierStage(submitted.stageInfo())) {
      attempt = submitted.stageInfo();
      cause = null;
    }
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    if (attempt != null
        && end.stageId() == attempt.stageId()
        && end.stageAttemptId() == attempt.attemptNumber()
        && !(end.reason() instanceof Success$ || end.reason() instanceof TaskKilled)) {
      attempt = null; // later failures are only consequences of this one
      if (end.reason() instanceof ExceptionFailure failure && failure.exception().isDefined()) {
        cause = failure.exception().get();
      }
    }
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd end) {
    if (end.jobId() == jobId) {
      jobEnd.countDown();
    }
  }

  @Override
  public void close() {
    spark.removeSparkListener(this);
  }

  private boolean isBarrierStage(StageInfo stage) {
    return stage.rddInfos().exists(info -> info.id() == rddId);
  }
}
