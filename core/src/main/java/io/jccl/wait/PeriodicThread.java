package io.jccl.wait;

import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;

/** Runs one task repeatedly on a background thread. The task must never wait for a CUDA stream. */
public final class PeriodicThread {
  private static final ThreadLocal<Boolean> IS_PERIODIC = ThreadLocal.withInitial(() -> false);

  private final Thread thread;
  private volatile boolean stopped;

  /** Creates the thread. The task returns how many nanoseconds to wait before its next run. */
  public PeriodicThread(String name, LongSupplier task) {
    thread =
        Threads.daemon(
            name,
            () -> {
              IS_PERIODIC.set(true);
              while (!stopped) {
                LockSupport.parkNanos(task.getAsLong());
              }
            });
  }

  public static boolean isCurrentThread() {
    return IS_PERIODIC.get();
  }

  public void start() {
    thread.start();
  }

  /** Stops the thread, and waits until it has ended. */
  public void stop() {
    stopped = true;
    LockSupport.unpark(thread);
    Threads.join(thread);
  }
}
