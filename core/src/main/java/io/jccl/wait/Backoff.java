package io.jccl.wait;

/**
 * How to wait between idle polls: spin briefly, then yield, then sleep for bounded times.
 *
 * <p>Spinning only pays while this thread has its core to itself, and no count of ranks and cores
 * can tell that: other communicators, the JIT and other jobs use cores too. A yield can. If it was
 * slow, someone else ran, and the next waits spin less. If it gave away a whole time slice, that
 * was no waiting rank but a busy thread, and the next waits sleep instead: a sleeper that is woken
 * gets its core back at once, which made small calls beside busy threads 3 to 30 times faster.
 *
 * <p>Ranks that are in step never get as far as sleeping. On virtual threads they would keep their
 * carriers from all other threads, so there a wait now and then begins by parking.
 */
public final class Backoff {
  private static final int FEWEST_SPINS = 4;
  private static final int MOST_SPINS = 1024;

  /** A small call between ranks that are in step is over long before this many. */
  private static final int LONG_SPIN = 64;

  /** Two context switches make a yield this many times as slow as one with nobody else to run. */
  private static final int CROWDED_FACTOR = 4;

  private static final long TIME_SLICE_NANOS = 1_000_000;

  /** How long to keep from yielding after losing a time slice that way. */
  private static final long WARY_NANOS = 25_000_000;

  /** How long one wait goes on yielding: about ten times the cost of sleeping and being woken. */
  private static final long YIELD_NANOS = 500_000;

  private static final long SHORTEST_NAP_NANOS = 50_000;

  /** Bounds the delay of what rings no bell: an interrupt, a deadline, a GPU. */
  private static final long LONGEST_NAP_NANOS = 20_000_000;

  /** How long a virtual thread may go without parking. A park costs about a hundredth of this. */
  private static final long CARRIER_NANOS = 10_000_000;

  /** From 0.3 to 1.5 µs, depending on the kernel and the hypervisor. */
  private long fastestYieldNanos = 1_000;

  private long waryUntil = System.nanoTime();
  private long parkedAt = System.nanoTime();
  private int spinLimit = MOST_SPINS;
  private int spins;
  private boolean stalled;
  private long stalledSince;

  /** Notes that something moved. */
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
    if (System.nanoTime() - parkedAt > CARRIER_NANOS) {
      Polling.sleep(SHORTEST_NAP_NANOS);
      parkedAt = System.nanoTime();
    }
  }

  /** Whether this wait has lasted some microseconds, and is still spinning. */
  public boolean hasSpunLong() {
    return spins >= LONG_SPIN && spins < spinLimit && !stalled;
  }

  /** Spins or yields once. Returns false instead once it is time to sleep. */
  public boolean pause() {
    if (spin()) {
      return true;
    }
    long now = System.nanoTime();
    if (!stalled) {
      stalled = true;
      stalledSince = now;
    }
    if (now - stalledSince > YIELD_NANOS || now - waryUntil < 0) {
      return false;
    }
    Thread.yield();
    learn(now, System.nanoTime());
    return true;
  }

  private void learn(long yieldStart, long yieldEnd) {
    long took = yieldEnd - yieldStart;
    fastestYieldNanos = Math.min(fastestYieldNanos, took);
    boolean crowded = took > CROWDED_FACTOR * fastestYieldNanos;
    spinLimit = Math.clamp(crowded ? spinLimit / 4 : spinLimit * 4L, FEWEST_SPINS, MOST_SPINS);
    if (took > TIME_SLICE_NANOS) {
      waryUntil = yieldEnd + WARY_NANOS;
    }
  }

  /** How long nothing has moved. Asked after {@link #pause} has returned false. */
  public long stalledNanos() {
    return System.nanoTime() - stalledSince;
  }

  /** How long to sleep: a sleeper that nobody can wake is late by about an eighth of its wait. */
  public long napNanos() {
    return Math.clamp(stalledNanos() / 8, SHORTEST_NAP_NANOS, LONGEST_NAP_NANOS);
  }
}
