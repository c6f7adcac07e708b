package io.jccl.engine;

import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** Lets one thread at a time into a communicator, and none after it has been closed. */
final class Turnstile {
  private static final Object CLOSED = new Object();

  /** The thread that is inside, {@link #CLOSED}, or null. */
  private final AtomicReference<@Nullable Object> inside = new AtomicReference<>();

  void enter() {
    Object other = inside.compareAndExchange(null, Thread.currentThread());
    if (other != null) {
      throw refusal(other);
    }
  }

  void leave() {
    inside.setRelease(null);
  }

  /** Throws if the communicator is closed. */
  void checkOpen() {
    if (CLOSED.equals(inside.get())) {
      throw refusal(CLOSED);
    }
  }

  /**
   * Shuts the turnstile for good.
   *
   * @param failed whether the communicator has failed, so that a thread inside is on its way out
   * @return false if it was shut already
   */
  boolean close(boolean failed) {
    for (Object other; (other = inside.compareAndExchange(null, CLOSED)) != null; Thread.yield()) {
      if (CLOSED.equals(other)) {
        return false;
      }
      if (!failed || other.equals(Thread.currentThread())) {
        throw refusal(other);
      }
    }
    return true;
  }

  private static IllegalStateException refusal(Object other) {
    if (!(other instanceof Thread thread)) {
      return new IllegalStateException("the communicator is closed; expected an open one");
    }
    return new IllegalStateException(
        thread.equals(Thread.currentThread())
            ? "inside a group or submit, make the calls on the function's argument"
            : thread + " is using this communicator; expected one thread at a time");
  }
}
