package io.jccl.peers;

import io.jccl.JcclException;

/** A time during which this process has had no descriptor for a connection. */
record DescriptorShortage(JcclException error, long since, long lastSeen) {
  /** A rank that has lacked descriptors for so long gives up an agreement. */
  private static final long LASTING_NANOS = 3_000_000_000L;

  /** A shortage is reported many times a second, so a pause this long means that it was over. */
  private static final long GAP_NANOS = 1_000_000_000;

  static DescriptorShortage beginning(JcclException error) {
    long now = System.nanoTime();
    return new DescriptorShortage(error, now, now);
  }

  /** This shortage, or a new one if this was over. */
  DescriptorShortage seenAgain(JcclException latest) {
    return isOver() ? beginning(latest) : new DescriptorShortage(latest, since, System.nanoTime());
  }

  boolean isLasting() {
    return lastSeen - since > LASTING_NANOS && !isOver();
  }

  private boolean isOver() {
    return System.nanoTime() - lastSeen > GAP_NANOS;
  }
}
