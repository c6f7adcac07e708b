package io.jccl.wait;

import java.time.Duration;

/** The library's own threads, which never keep a JVM alive or outlive their communicator. */
public final class Threads {
  private Threads() {}

  /** A thread that is not started yet. */
  public static Thread daemon(String name, Runnable work) {
    return Thread.ofPlatform()
        .name(name)
        .daemon()
        .inheritInheritableThreadLocals(false)
        .unstarted(work);
  }

  /** Waits for a thread that has been told to end. An interrupt is kept for later. */
  public static void join(Thread thread) {
    join(thread, Duration.ofNanos(Long.MAX_VALUE));
  }

  /** The same, but gives up after a while. */
  public static void join(Thread thread, Duration limit) {
    boolean interrupted = false;
    long start = System.nanoTime();
    while (thread.isAlive() && System.nanoTime() - start < limit.toNanos()) {
      try {
        thread.join(limit.minusNanos(System.nanoTime() - start));
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
