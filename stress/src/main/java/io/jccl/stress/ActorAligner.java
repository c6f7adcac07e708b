package io.jccl.stress;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/**
 * Aligns two actors in time, so that they race. jcstress only starts them together on a batch of
 * samples, in which the quicker one soon leaves the other behind.
 */
public final class ActorAligner {
  /** The maximum random delay: enough for either actor to lead by a few cache-line transfers. */
  private static final int MAX_SPINS = 32;

  private final AtomicInteger started = new AtomicInteger();
  private final AtomicInteger finished = new AtomicInteger();

  /** Waits for the other actor, and returns to both at nearly the same time. */
  public void start() {
    barrier(started);
    for (int spins = ThreadLocalRandom.current().nextInt(MAX_SPINS); spins > 0; spins--) {
      Thread.onSpinWait();
    }
  }

  /** Waits until both actors have finished their racing steps. */
  public void finish() {
    barrier(finished);
  }

  private static void barrier(AtomicInteger actors) {
    actors.incrementAndGet();
    spinUntil(() -> actors.get() == 2);
  }

  /** Spins until the condition holds. jcstress fails a test that never returns from this. */
  public static void spinUntil(BooleanSupplier condition) {
    while (!condition.getAsBoolean()) {
      Thread.onSpinWait();
    }
  }
}
