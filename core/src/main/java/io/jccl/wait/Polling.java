package io.jccl.wait;

import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;

/**
 * Waits for a condition that nobody signals, and that must therefore be polled. A wait yields at
 * first, and then sleeps for longer as it goes on. Communication calls use {@link Backoff} instead.
 *
 * <p>A virtual thread must eventually park. If it only yields, its carrier may run the yielding
 * threads for ever, and never one whose sleep has ended. An interrupt neither ends nor shortens a
 * wait: it stays set, for the condition or the caller to act on.
 */
public final class Polling {
  /** How long a wait keeps yielding: about twice the cost of the shortest sleep. */
  private static final long YIELD_NANOS = 100_000;

  private static final long MIN_SLEEP_NANOS = 50_000;
  private static final long MAX_SLEEP_NANOS = 20_000_000;
  private static final long MILLISECOND = 1_000_000;

  private Polling() {}

  /** Waits until {@code done} returns true or throws. */
  public static void until(BooleanSupplier done) {
    boolean _ = until(done, Long.MAX_VALUE);
  }

  /**
   * Waits until {@code done} returns true or throws. Returns false if the time limit passes first.
   */
  public static boolean until(BooleanSupplier done, long limitNanos) {
    for (long start = MonotonicClock.nanoTime(); !done.getAsBoolean(); pause(start)) {
      if (MonotonicClock.nanoTime() - start > limitNanos) {
        return false;
      }
    }
    return true;
  }

  /**
   * Pauses once, for a loop that must not allocate or that restarts its wait after progress.
   *
   * @param since when the wait began, by {@link MonotonicClock#nanoTime}
   */
  public static void pause(long since) {
    long waited = MonotonicClock.nanoTime() - since;
    if (waited < YIELD_NANOS) {
      Thread.yield();
    } else {
      sleep(sleepNanos(waited));
    }
  }

  /**
   * Pauses once in a system call that returns early on an event. A virtual thread sleeps instead,
   * because the call would block its carrier.
   *
   * @param blockMillis makes the system call, with the given time-out
   */
  public static void pause(long since, IntConsumer blockMillis) {
    long millis = Math.max(1, sleepNanos(MonotonicClock.nanoTime() - since) / MILLISECOND);
    if (Thread.currentThread().isVirtual()) {
      sleep(millis * MILLISECOND);
    } else {
      blockMillis.accept((int) millis);
    }
  }

  /** Parks for at most {@code nanos}, even if the thread has been interrupted. */
  public static void sleep(long nanos) {
    boolean interrupted = Thread.interrupted();
    LockSupport.parkNanos(nanos);
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Returns a sleep time that makes a wait end late by at most a sixteenth of its length. */
  private static long sleepNanos(long waitedNanos) {
    return Math.clamp(waitedNanos / 16, MIN_SLEEP_NANOS, MAX_SLEEP_NANOS);
  }
}
