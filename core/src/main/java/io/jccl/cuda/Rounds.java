package io.jccl.cuda;

import io.jccl.wait.Threads;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;

/** A thread that does one task again and again. It must never wait for a stream. */
final class Rounds {
  private static final ThreadLocal<Boolean> IS_ONE = ThreadLocal.withInitial(() -> false);

  private final Thread thread;
  private volatile boolean stopped;

  /** The task returns how many nanoseconds to wait before the next round. */
  Rounds(String name, LongSupplier task) {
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

  static boolean isCurrentThread() {
    return IS_ONE.get();
  }

  void start() {
    thread.start();
  }

  /** Returns when the thread has ended. */
  void stop() {
    stopped = true;
    LockSupport.unpark(thread);
    Threads.join(thread);
  }
}
