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

/** Keeps the exception that failed a barrier stage, of which Spark passes on only the text. */
final class FailureListener extends SparkListener implements AutoCloseable {
  /** Events arrive after the fact, and a busy driver drops some. */
  private static final long PATIENCE_SECONDS = 5;

  private final SparkContext spark;
  private final int rdd;
  private final CountDownLatch jobEnd = new CountDownLatch(1);
  private volatile @Nullable Throwable cause;

  // Only the thread that delivers events uses these.
  private int job = -1;
  private @Nullable StageInfo attempt;

  private FailureListener(RDD<?> barrier) {
    spark = barrier.context();
    rdd = barrier.id();
  }

  static FailureListener of(RDD<?> barrier) {
    FailureListener listener = new FailureListener(barrier);
    listener.spark.addSparkListener(listener);
    return listener;
  }

  /** For a job that has failed: what the first task to fail in the last attempt threw. */
  Optional<Throwable> cause() throws InterruptedException {
    boolean _ = jobEnd.await(PATIENCE_SECONDS, SECONDS);
    return Optional.ofNullable(cause);
  }

  @Override
  public void onJobStart(SparkListenerJobStart start) {
    if (start.stageInfos().exists(this::isOurs)) {
      job = start.jobId();
    }
  }

  @Override
  public void onStageSubmitted(SparkListenerStageSubmitted submitted) {
    if (isOurs(submitted.stageInfo())) {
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
      attempt = null; // whatever fails later is an effect
      if (end.reason() instanceof ExceptionFailure failure && failure.exception().isDefined()) {
        cause = failure.exception().get();
      }
    }
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd end) {
    if (end.jobId() == job) {
      jobEnd.countDown();
    }
  }

  @Override
  public void close() {
    spark.removeSparkListener(this);
  }

  private boolean isOurs(StageInfo stage) {
    return stage.rddInfos().exists(info -> info.id() == rdd);
  }
}
