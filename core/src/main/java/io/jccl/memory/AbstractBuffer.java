package io.jccl.memory;

import io.jccl.Buffer;
import io.jccl.DataType;
import org.jspecify.annotations.Nullable;

/**
 * The base class of host and GPU buffers, which tracks a typed range of memory and its lifetime.
 */
public abstract class AbstractBuffer implements Buffer {
  private final DataType type;
  private final long count;
  private final long start;
  private final @Nullable Allocation allocation;
  private final boolean owns;
  private volatile boolean closed;

  /**
   * Creates a view.
   *
   * @param start the address or, for an array, the offset within it
   * @param allocation the allocation that holds the memory, if the library allocated it
   * @param owns whether closing this view closes the allocation
   */
  protected AbstractBuffer(
      DataType type, long count, long start, @Nullable Allocation allocation, boolean owns) {
    this.type = type;
    this.count = count;
    this.start = start;
    this.allocation = allocation;
    this.owns = owns;
  }

  /**
   * Checks that the user's argument {@code name} is an open buffer of this library, and casts it.
   */
  public static AbstractBuffer of(@Nullable Buffer buffer, String name) {
    if (!(buffer instanceof AbstractBuffer view)) {
      throw new IllegalArgumentException(
          name + " is " + buffer + "; expected a buffer from Buffer.of, allocate or wrap");
    }
    view.checkOpen(name);
    return view;
  }

  /**
   * Checks the user's {@code type} and {@code count}, and returns the size of that many elements.
   */
  public static long bytesOf(@Nullable DataType type, long count) {
    if (type == null) {
      throw new IllegalArgumentException("type is null; expected a DataType");
    }
    long maxCount = (1L << 48) / type.byteSize();
    if (count < 0 || count > maxCount) {
      throw new IllegalArgumentException("count is " + count + "; expected 0 to " + maxCount);
    }
    return count * type.byteSize();
  }

  /** Returns a non-owning view of elements that are known to lie inside this buffer. */
  protected abstract AbstractBuffer part(long byteOffset, long count);

  /** Copies between two views of the same type and length, one of which is this buffer. */
  protected abstract void copy(AbstractBuffer source, AbstractBuffer target);

  /** Returns whether both {@link #start}s have the same origin, as they do within one array. */
  protected abstract boolean sharesAddressSpaceWith(AbstractBuffer other);

  public abstract boolean isOnGpu();

  @Override
  public final DataType type() {
    return type;
  }

  @Override
  public final long count() {
    return count;
  }

  public final long bytes() {
    return count * type.byteSize();
  }

  /** Returns the address or, for an array, the offset within it. */
  public final long start() {
    return start;
  }

  public final @Nullable Allocation allocation() {
    return allocation;
  }

  public final boolean overlaps(AbstractBuffer other) {
    return Math.max(start, other.start) < Math.min(start + bytes(), other.start + other.bytes())
        && sharesAddressSpaceWith(other);
  }

  @Override
  public final Buffer slice(long offset, long count) {
    checkOpen("the buffer");
    if (offset < 0 || count < 0 || offset > this.count - count) {
      throw new IllegalArgumentException(
          "a slice of " + count + " elements at " + offset + " does not lie within " + this);
    }
    return part(offset * type.byteSize(), count);
  }

  @Override
  public final void copyTo(Buffer target) {
    checkOpen("the source");
    AbstractBuffer to = of(target, "target");
    if (to.type != type || to.count != count) {
      throw new IllegalArgumentException("target is " + to + "; expected " + this);
    }
    to.checkWritable("target");
    retain();
    try {
      to.retain();
      try {
        (to.isOnGpu() ? to : this).copy(this, to);
      } finally {
        to.release();
      }
    } finally {
      release();
    }
  }

  /** Keeps the library's memory from being freed until {@link #release}. */
  public final void retain() {
    if (allocation != null && !allocation.tryRetain()) {
      throw closedException("a buffer");
    }
  }

  public final void release() {
    if (allocation != null) {
      allocation.release();
    }
  }

  /** Throws if this thread may not use the memory now. */
  public void checkOpen(String name) {
    if (closed || (allocation != null && allocation.isClosed())) {
      throw closedException(name);
    }
  }

  /** Throws if the memory is read-only. */
  public void checkWritable(String name) {}

  private IllegalStateException closedException(String name) {
    return new IllegalStateException(
        name + " (" + this + ") is closed; expected an open buffer of an open communicator");
  }

  @Override
  public final void close() {
    closed = true;
    if (owns && allocation != null) {
      allocation.close();
    }
  }

  @Override
  public final String toString() {
    return count + " x " + type;
  }
}
