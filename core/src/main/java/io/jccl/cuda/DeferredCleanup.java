package io.jccl.cuda;

import io.jccl.wait.PeriodicThread;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BooleanSupplier;

/**
 * Clean-up that has to wait. Unmapping memory can wait for every kernel on the GPU, and meanwhile
 * block the launch that one of them needs, so it waits a while for none of ours to be there.
 */
final class DeferredCleanup {
  /** On a GPU that is never idle, closed memory must not pile up. */
  private static final long PATIENCE_NANOS = 2_000_000_000;

  private record Chore(BooleanSupplier isDue, Runnable work) {}

  private final BooleanSupplier isIdle;
  private final Queue<Chore> waiting = new ConcurrentLinkedQueue<>();

  DeferredCleanup(BooleanSupplier isIdle) {
    this.isIdle = isIdle;
  }

  /** Runs work now or in a later {@link #catchUp}, when no kernel of ours is on the GPU. */
  void whenIdle(Runnable work) {
    long since = System.nanoTime();
    when(() -> isIdle.getAsBoolean() || System.nanoTime() - since > PATIENCE_NANOS, work);
  }

  void when(BooleanSupplier isDue, Runnable work) {
    waiting.add(new Chore(isDue, work));
    catchUp();
  }

  void catchUp() {
    if (PeriodicThread.isCurrentThread()) {
      return; // a kernel that we do not know of may be waiting for it
    }
    for (Chore chore : List.copyOf(waiting)) {
      if (chore.isDue.getAsBoolean() && waiting.remove(chore)) {
        chore.work.run();
      }
    }
  }
}
