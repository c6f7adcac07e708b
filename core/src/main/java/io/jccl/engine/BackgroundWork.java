package io.jccl.engine;

import java.util.concurrent.atomic.AtomicInteger;

/** Tracks the combined state of all of a rank's submitted batches. Any thread may use it. */
final class BackgroundWork {
  private final AtomicInteger unfinished = new AtomicInteger();
  private volatile boolean hasFailed;
  private volatile boolean isReported;

  void begin() {
    unfinished.incrementAndGet();
  }

  void end(boolean failed) {
    if (failed) {
      hasFailed = true;
    }
    unfinished.decrementAndGet();
  }

  /** Records that a future has been completed with the failure. */
  void markReported() {
    isReported = true;
  }

  boolean isUnfinished() {
    return unfinished.get() > 0;
  }

  /**
   * Returns whether a batch is unfinished or has failed, and no future has reported that. The
   * answer is only meaningful after the rank has failed.
   */
  boolean hasUnreportedFailure() {
    return !isReported && (isUnfinished() || hasFailed);
  }
}
