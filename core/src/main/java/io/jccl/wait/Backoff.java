package io.jccl.wait;

/**
 * How to wait between idle polls: spin briefly, then yield, then sleep for bounded times.
 *
 * <p>Spinning only pays while this thread has its core to itself, and no count of ranks and cores
 * can tell that: other communicators, the JIT and other jobs use cores too. A yield can. If it took
 * long, someone else ran, and the next waits spin less.
 */
public final class Backoff {
  private static final int FEWEST_SPINS = 4;
  private static final int MOST_SPINS = 1024;

  /** Two context switches make a yield this many times as slow as one with nobody else to run. */
  private static final int CROWDED_FACTOR = 4;

  /** About ten times the cost of sleeping and being woken. */
  private static final long YIELD_NANOS = 500_000;

  /** Bounds the delay of what rings no bell: an interrupt, a deadline, a GPU. */
  private static final long LONGEST_NAP_NANOS = 20_000_000;

  /** From 0.3 to 1.5 µs, depending on the kernel and the hypervisor. */
  private long fastestYieldNanos = 1_000;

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
    spins++;
    Thread.onSpinWait();
    return true;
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
    } else if (now - stalledSince > YIELD_NANOS) {
      return false;
    }
    Thread.yield();
    long took = System.nanoTime() - now;
    fastestYieldNanos = Math.min(fastestYieldNanos, took);
    boolean crowded = took > CROWDED_FACTOR * fastestYieldNanos;
    spinLimit = Math.clamp(crowded ? spinLimit / 4 : spinLimit * 4L, FEWEST_SPINS, MOST_SPINS);
    return true;
  }

  /** How long nothing has moved. Asked after {@link #pause} has returned false. */
  public long stalledNanos() {
    return System.nanoTime() - stalledSince;
  }

  /** How long to sleep: a sleeper that nobody can wake is late by an eighth of its wait at most. */
  public long napNanos() {
    return Math.min(stalledNanos() / 8, LONGEST_NAP_NANOS);
  }
}
