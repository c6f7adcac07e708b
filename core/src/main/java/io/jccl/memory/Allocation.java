package io.jccl.memory;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Reference-counted memory that the library owns. If it is closed during a call, it is only freed
 * after the call.
 */
public abstract class Allocation implements AutoCloseable {
  // The owner holds the first reference.
  private final AtomicInteger references = new AtomicInteger(1);
  private final AtomicBoolean closed = new AtomicBoolean();

  /** Frees the memory. Runs once, on the thread that releases the last reference. */
  protected abstract void free();

  /** Adds a reference. Returns false if the memory has already been freed. */
  public final boolean tryRetain() {
    for (int seen = references.get(); seen > 0; seen = references.get()) {
      if (references.compareAndSet(seen, seen + 1)) {
        return true;
      }
    }
    return false;
  }

  public final void release() {
    if (references.decrementAndGet() == 0) {
      free();
    }
  }

  public final boolean isClosed() {
    return closed.get();
  }

  /** Releases the owner's reference. */
  @Override
  public final void close() {
    if (!closed.getAndSet(true)) {
      release();
    }
  }
}
