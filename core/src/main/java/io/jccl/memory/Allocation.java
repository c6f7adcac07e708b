package io.jccl.memory;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Memory that the library owns. It counts its users, so closing it during a call only frees it
 * after the call.
 */
public abstract class Allocation implements AutoCloseable {
  private final AtomicInteger users = new AtomicInteger(1); // the owner is the first
  private final AtomicBoolean closed = new AtomicBoolean();

  /** Gives the memory back. Runs once, on the thread of the last user. */
  protected abstract void free();

  /** Becomes a user, unless the memory is already freed. */
  public final boolean tryRetain() {
    for (int seen = users.get(); seen > 0; seen = users.get()) {
      if (users.compareAndSet(seen, seen + 1)) {
        return true;
      }
    }
    return false;
  }

  public final void release() {
    if (users.decrementAndGet() == 0) {
      free();
    }
  }

  public final boolean isClosed() {
    return closed.get();
  }

  /** Ends the owner's use. */
  @Override
  public final void close() {
    if (!closed.getAndSet(true)) {
      release();
    }
  }
}
