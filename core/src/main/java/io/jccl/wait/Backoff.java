package io.jccl.wait;

/**
 * Paces a call's idle polls: it spins briefly, then yields, then sleeps for bounded times.
 *
 * <p>Spinning only pays while this thread has a core to itself. Comparing the numbers of ranks and
 * cores does not show whether it has, since other communicators, the JIT and other jobs use cores
 * too. So this class times its yields. If a yield was slow, another thread ran, and the next waits
 * spin less. If it lost a whole time slice, the other thread was busy and not a waiting rank, and
 * the next waits sleep instead of yielding. A sleeper that is woken gets its core back at once,
 * which made small calls beside busy threads 3 to 30 times faster.
 *
 * <p>Ranks that run in step never reach the sleeping phase. On virtual threads they would keep
 * their carriers from all other threads, so there a wait occasionally begins by parking.
 */
public final class Backoff {
  private static final int MIN_SPINS = 4;
  private static final int MAX_SPINS = 1024;

  /** A small call between ranks that run in step ends long before this many spins. */
  private static final int LONG_SPIN = 64;

  /**
   * Two context switches make a yield this many times slower than one on an otherwise idle core.
   */
  private static final int CONTENDED_FACTOR = 4;

  private static final long TIME_SLICE_NANOS = 1_000_000;

  /** How long to avoid yielding after a yield has lost a time slice. */
  private static final long NO_YIELD_NANOS = 25_000_000;

  /** How long one wait keeps yielding: about ten times the cost of sleeping and being woken. */
  private static final long YIELD_NANOS = 500_000;

  private static final long MIN_SLEEP_NANOS = 50_000;

  /** Bounds the delay in noticing events that send no wake-up: an interrupt, a deadline, a GPU. */
  private static final long MAX_SLEEP_NANOS = 20_000_000;

  /** How long a virtual thread may go without parking. A park costs about a hundredth of this. */
  private static final long MAX_CARRIER_NANOS = 10_000_000;

  /**
   * The fastest yield so far. It takes 0.3 to 1.5 µs, depending on the kernel and the hypervisor.
   */
  private long fastestYieldNanos = 1_000;

  private long noYieldUntil = MonotonicClock.nanoTime();
  private long parkedAt = MonotonicClock.nanoTime();
  private int spinLimit = MAX_SPINS;
  private int spins;
  private boolean stalled;
  private long stalledSince;

  /** Starts a new wait, after a poll has made progress. */
  public void reset() {
    spins = 0;
    stalled = false;
  }

  /** Spins once. Returns false instead once spinning no longer pays. */
  public boolean spin() {
    if (stalled || spins >= spinLimit) {
      return false;
    }
    if (spins++ == 0 && Thread.currentThread().isVirtual()) {
      shareCarrier();
    }
    Thread.onSpinWait();
    return true;
  }

  private void shareCarrier() {
    if (MonotonicClock.nanoTime() - parkedAt > MAX_CARRIER_NANOS) {
      Polling.sleep(MIN_SLEEP_NANOS);
      parkedAt = MonotonicClock.nanoTime();
    }
  }

  /** Returns whether this wait has lasted some microseconds, and is still spinning. */
  public boolean hasSpunLong() {
    return spins >= LONG_SPIN && spins < spinLimit && !stalled;
  }

  /** Spins or yields once. Returns false instead once it is time to sleep. */
  public boolean pause() {
    if (spin()) {
      return true;
    }
    long now = MonotonicClock.nanoTime();
    if (!stalled) {
      stalled = true;
      stalledSince = now;
    }
    if (now - stalledSince > YIELD_NANOS || now - noYieldUntil < 0) {
      return false;
    }
    Thread.yield();
    adaptToYield(now, MonotonicClock.nanoTime());
    return true;
  }

  private void adaptToYield(long yieldStart, long yieldEnd) {
    long yieldNanos = yieldEnd - yieldStart;
    fastestYieldNanos = Math.min(fastestYieldNanos, yieldNanos);
    boolean contended = yieldNanos > CONTENDED_FACTOR * fastestYieldNanos;
    spinLimit = Math.clamp(contended ? spinLimit / 4 : spinLimit * 4L, MIN_SPINS, MAX_SPINS);
    if (yieldNanos > TIME_SLICE_NANOS) {
      noYieldUntil = yieldEnd + NO_YIELD_NANOS;
    }
  }

  /** Returns how long no poll has made progress. Valid after {@link #pause} has returned false. */
  public long stalledNanos() {
    return MonotonicClock.nanoTime() - stalledSince;
  }

  /**
   * Returns how long to sleep. A sleeper that nobody wakes is late by about an eighth of its wait.
   */
  public long sleepNanos() {
    return Math.clamp(stalledNanos() / 8, MIN_SLEEP_NANOS, MAX_SLEEP_NANOS);
  }
}
