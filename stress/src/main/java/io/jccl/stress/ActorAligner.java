package io.jccl.stress;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/**
 * Makes two actors collide. jcstress only starts them together on a run of samples, in which the
 * quicker one soon leaves the other behind.
 */
public final class ActorAligner {
  /** Enough for either actor to be ahead by a few trips of a cache line. */
  private static final int MOST_SPINS = 32;

  private final AtomicInteger started = new AtomicInteger();
  private final AtomicInteger finished = new AtomicInteger();

  /** Returns to both actors at nearly the same time. */
  public void start() {
    meet(started);
    for (int spins = ThreadLocalRandom.current().nextInt(MOST_SPINS); spins > 0; spins--) {
      Thread.onSpinWait();
    }
  }

  /** Returns once both actors have done all that they will. */
  public void finish() {
    meet(finished);
  }

  private static void meet(AtomicInteger actors) {
    actors.incrementAndGet();
    spinUntil(() -> actors.get() == 2);
  }

  /** jcstress fails a test that never returns from this. */
  public static void spinUntil(BooleanSupplier condition) {
    while (!condition.getAsBoolean()) {
      Thread.onSpinWait();
    }
  }
}
