package io.jccl.wait;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs code on a background thread only so that the JVM loads and compiles it before a rank needs
 * it. All of the library's warm-ups extend this class. Each runs once, on data of its own.
 */
public abstract class WarmUp {
  private static final AtomicInteger RUNNING = new AtomicInteger();

  private @Nullable Thread thread; // guarded by this
  private volatile boolean isStopRequested;

  /** Returns whether any warm-up is running in this JVM. A benchmark waits until none is. */
  public static boolean isAnyRunning() {
    return RUNNING.get() > 0;
  }

  /** Does the work, and returns soon after {@link #isStopRequested} has become true. */
  protected abstract void run();

  /** Starts the warm-up, unless it has been started before. Returns its thread. */
  public final synchronized Thread start() {
    if (thread == null) {
      thread = Threads.daemon("jccl-warm-up", this::runCounted);
      RUNNING.incrementAndGet();
      try {
        thread.start();
      } catch (OutOfMemoryError noThreadLeft) {
        RUNNING.decrementAndGet(); // everything works without a warm-up
      }
    }
    return thread;
  }

  /** Asks the warm-up to end, and returns at once. */
  public final void requestStop() {
    isStopRequested = true;
  }

  protected final boolean isStopRequested() {
    return isStopRequested;
  }

  /**
   * Runs the warm-up beside an init, which mostly waits for peers. Returns once both have ended, so
   * that the warm-up never competes with the program's calls.
   */
  public final <T> T during(Supplier<T> init) {
    Thread warmUp = start();
    try {
      return init.get();
    } finally {
      requestStop();
      Threads.join(warmUp);
    }
  }

  private void runCounted() {
    try {
      run();
    } finally {
      RUNNING.decrementAndGet();
    }
  }
}
