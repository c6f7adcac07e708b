package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.wait.MonotonicClock;

/** A period during which this process has had no free file descriptor for a connection. */
record DescriptorShortage(JcclException error, long sinceNanos, long lastSeenNanos) {
  /** A rank that has lacked descriptors for this long withdraws from a consensus round. */
  private static final long LASTING_NANOS = 3_000_000_000L;

  /** A shortage is reported many times a second, so a gap this long means that it has ended. */
  private static final long GAP_NANOS = 1_000_000_000;

  static DescriptorShortage start(JcclException error) {
    long now = MonotonicClock.nanoTime();
    return new DescriptorShortage(error, now, now);
  }

  /** Returns this shortage extended to now, or a new shortage if this one has ended. */
  DescriptorShortage seenAgain(JcclException latest) {
    return isOver()
        ? start(latest)
        : new DescriptorShortage(latest, sinceNanos, MonotonicClock.nanoTime());
  }

  boolean isLasting() {
    return lastSeenNanos - sinceNanos > LASTING_NANOS && !isOver();
  }

  private boolean isOver() {
    return MonotonicClock.nanoTime() - lastSeenNanos > GAP_NANOS;
  }
}
