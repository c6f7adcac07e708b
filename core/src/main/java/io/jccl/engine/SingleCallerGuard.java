package io.jccl.engine;

import io.jccl.wait.Polling;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** Lets one thread at a time into a communicator, and none after it has been closed. */
public final class SingleCallerGuard {
  private static final long NOBODY = 0;
  private static final long CLOSED = -1;

  /** The id of the thread that is inside, or one of the above. */
  private final AtomicLong inside = new AtomicLong(NOBODY);

  /** Lets this thread in and returns null, or returns why it cannot come in. */
  public @Nullable IllegalStateException tryEnter() {
    long other = inside.compareAndExchange(NOBODY, self());
    return other == NOBODY ? null : refusal(other);
  }

  public boolean isOccupied() {
    return inside.get() > NOBODY;
  }

  public void leave() {
    inside.setRelease(NOBODY);
  }

  /** Throws if the communicator is closed. */
  public void checkOpen() {
    if (inside.get() == CLOSED) {
      throw refusal(CLOSED);
    }
  }

  /**
   * Shuts the turnstile for good.
   *
   * @param failed whether the communicator has failed, so that a thread inside is on its way out
   * @return false if it was shut already
   */
  public boolean close(boolean failed) {
    for (long other, start = System.nanoTime();
        (other = inside.compareAndExchange(NOBODY, CLOSED)) != NOBODY;
        Polling.pause(start)) {
      if (other == CLOSED) {
        return false;
      }
      if (!failed || other == self()) {
        throw refusal(other);
      }
    }
    return true;
  }

  private static long self() {
    return Thread.currentThread().threadId();
  }

  private static IllegalStateException refusal(long other) {
    if (other == CLOSED) {
      return new IllegalStateException("the communicator is closed; expected an open one");
    }
    return new IllegalStateException(
        other == self()
            ? "inside a group or submit, make the calls on the function's argument"
            : "thread #" + other + " is using this communicator; expected one thread at a time");
  }
}
