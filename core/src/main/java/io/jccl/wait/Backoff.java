package io.jccl.wait;

/**
 * How to wait between idle polls: spin briefly, then yield, then sleep for bounded times.
 *
 * <p>Spinning only pays while this thread has its core to itself, and no count of ranks and cores
 * can tell that: other communicators, the JIT and other jobs use cores too. A yield can. If it took
 * long, someone else ran, and the next wait yields almost at once.
 */
public final class Backoff {
  private static final int FEWEST_SPINS = 4;
  private static final int MOST_SPINS = 1024;

  /** A yield with nobody else to run takes 0.3 µs; two context switches take over 2 µs. */
  private static final long CROWDED_YIELD_NANOS = 1_500;

  /** About ten times the cost of sleeping and being woken. */
  private static final long YIELD_NANOS = 500_000;

  /** Bounds the delay of what rings no bell: an interrupt, a deadline, a GPU. */
  private static final long LONGEST_NAP_NANOS = 20_000_000;

  private int spinLimit = MOST_SPINS;
  private int spins;
  private boolean stalled;
  private long stalledSince;

  /** Notes that something moved. */
  public void reset() {
    spins = 0;
    stalled = false;
  }

  /** Waits a moment. Returns false instead once it is time to sleep. */
  public boolean pause() {
    if (!stalled && spins++ < spinLimit) {
      Thread.onSpinWait();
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
    boolean crowded = System.nanoTime() - now > CROWDED_YIELD_NANOS;
    spinLimit = crowded ? FEWEST_SPINS : Math.min(2 * spinLimit, MOST_SPINS);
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
