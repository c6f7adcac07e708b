package io.jccl.cuda;

import io.jccl.wait.Polling;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Has threads take turns at giving work to one GPU's streams that have been quiet.
 *
 * <p>The driver finds such a stream the hardware queue that has been unused for longest, and two
 * threads that ask at once get the same one. One rank's kernel would then queue behind another's
 * that waits for it.
 */
final class LaunchLock {
  /** A turn that lasts longer is blocked on a full queue, and so has already been given one. */
  private static final long LONGEST_TURN_NANOS = 5_000_000;

  private final AtomicBoolean taken = new AtomicBoolean();

  /** Waits for a turn. Returns false if it gave up, which leaves none to {@link #end}. */
  boolean begin() {
    long start = System.nanoTime();
    while (taken.get() || !taken.compareAndSet(false, true)) {
      if (System.nanoTime() - start > LONGEST_TURN_NANOS) {
        return false;
      }
      Polling.pause(start);
    }
    return true;
  }

  void end() {
    taken.set(false);
  }
}
