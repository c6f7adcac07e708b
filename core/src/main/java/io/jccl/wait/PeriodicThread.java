package io.jccl.wait;

import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;

/** A thread that does one task again and again. It must never wait for a stream. */
public final class PeriodicThread {
  private static final ThreadLocal<Boolean> IS_ONE = ThreadLocal.withInitial(() -> false);

  private final Thread thread;
  private volatile boolean stopped;

  /** The task returns how many nanoseconds to wait before the next round. */
  public PeriodicThread(String name, LongSupplier task) {
    thread =
        Threads.daemon(
            name,
            () -> {
              IS_ONE.set(true);
              while (!stopped) {
                LockSupport.parkNanos(task.getAsLong());
              }
            });
  }

  public static boolean isCurrentThread() {
    return IS_ONE.get();
  }

  public void start() {
    thread.start();
  }

  /** Returns when the thread has ended. */
  public void stop() {
    stopped = true;
    LockSupport.unpark(thread);
    Threads.join(thread);
  }
}
