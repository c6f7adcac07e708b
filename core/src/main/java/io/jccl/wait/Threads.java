package io.jccl.wait;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;

/**
 * Creates and joins the library's own threads, which never keep a JVM alive. They end with their
 * communicator, except that a kernel's warm-up is only asked to.
 */
public final class Threads {
  private Threads() {}

  /** Creates an unstarted daemon thread. */
  public static Thread daemon(String name, Runnable work) {
    return Thread.ofPlatform()
        .name(name)
        .daemon()
        .inheritInheritableThreadLocals(false)
        .unstarted(work);
  }

  /** Runs a task for each index below {@code count}, each on its own thread, and waits for all. */
  public static <T> List<CompletableFuture<T>> runInParallel(
      int count, IntFunction<String> names, IntFunction<T> task) {
    List<Thread> threads = new ArrayList<>();
    List<CompletableFuture<T>> outcomes = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      int number = i;
      outcomes.add(
          CompletableFuture.supplyAsync(
              () -> task.apply(number), work -> threads.add(daemon(names.apply(number), work))));
    }
    threads.forEach(Thread::start);
    threads.forEach(Threads::join);
    return outcomes;
  }

  /** Waits for a thread that has been told to end. An interrupt stays set for the caller. */
  public static void join(Thread thread) {
    join(thread, Duration.ofNanos(Long.MAX_VALUE));
  }

  /** Waits for a thread like {@link #join(Thread)}, but for at most {@code limit}. */
  public static void join(Thread thread, Duration limit) {
    boolean interrupted = false;
    long start = MonotonicClock.nanoTime();
    while (thread.isAlive() && MonotonicClock.nanoTime() - start < limit.toNanos()) {
      try {
        thread.join(limit.minusNanos(MonotonicClock.nanoTime() - start));
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
