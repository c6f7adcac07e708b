package io.jccl.wait;

/**
 * The clock of all time-outs and grace periods. It is {@link System#nanoTime}, except that tests
 * can move it forward instead of sleeping.
 */
public final class MonotonicClock {
  private static volatile long offsetNanos;

  private MonotonicClock() {}

  public static long nanoTime() {
    return System.nanoTime() + offsetNanos;
  }

  /** Moves the clock of this process to {@code nanoTime}, unless it has passed it. For tests. */
  public static synchronized void advanceTo(long nanoTime) {
    offsetNanos += Math.max(0, nanoTime - nanoTime());
  }
}
