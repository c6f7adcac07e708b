package io.jccl.engine;

import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Admits one thread at a time into a communicator, and none after the communicator has been closed.
 */
public final class SingleCallerGuard {
  private static final long NOBODY = 0;
  private static final long CLOSED = -1;

  /** The id of the thread that has entered, or {@code NOBODY} or {@code CLOSED}. */
  private final AtomicLong owner = new AtomicLong(NOBODY);

  /**
   * Admits this thread and returns null, or returns the exception that says why it cannot enter.
   */
  public @Nullable IllegalStateException tryEnter() {
    long other = owner.compareAndExchange(NOBODY, currentThreadId());
    return other == NOBODY ? null : refusal(other);
  }

  public boolean isOccupied() {
    return owner.get() > NOBODY;
  }

  public void leave() {
    owner.setRelease(NOBODY);
  }

  /** Throws if the communicator is closed. */
  public void checkOpen() {
    if (owner.get() == CLOSED) {
      throw refusal(CLOSED);
    }
  }

  /**
   * Closes the guard permanently.
   *
   * @param failed whether the communicator has failed. If so, this waits for a thread that has
   *     entered, since that thread is about to leave.
   * @return false if the guard was already closed
   */
  public boolean close(boolean failed) {
    for (long other, start = MonotonicClock.nanoTime();
        (other = owner.compareAndExchange(NOBODY, CLOSED)) != NOBODY;
        Polling.pause(start)) {
      if (other == CLOSED) {
        return false;
      }
      if (!failed || other == currentThreadId()) {
        throw refusal(other);
      }
    }
    return true;
  }

  private static long currentThreadId() {
    return Thread.currentThread().threadId();
  }

  private static IllegalStateException refusal(long other) {
    if (other == CLOSED) {
      return new IllegalStateException("the communicator is closed; expected an open one");
    }
    return new IllegalStateException(
        other == currentThreadId()
            ? "inside a group or submit, make the calls on the function's argument"
            : "thread #" + other + " is using this communicator; expected one thread at a time");
  }
}
