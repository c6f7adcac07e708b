package io.jccl.engine;

import java.util.concurrent.atomic.AtomicInteger;

/** How a rank's submitted batches stand, taken together. Any thread may use this. */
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

  /** Notes that a future has been completed with the failure. */
  void noteReported() {
    isReported = true;
  }

  boolean isUnfinished() {
    return unfinished.get() > 0;
  }

  /** After the rank has failed: whether a batch has not succeeded, and no future has said so. */
  boolean isLost() {
    return !isReported && (isUnfinished() || hasFailed);
  }
}
