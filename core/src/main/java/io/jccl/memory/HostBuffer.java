package io.jccl.memory;

import io.jccl.DataType;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** A buffer in host memory. All access goes through its segment, whose scope guards it. */
public final class HostBuffer extends AbstractBuffer {
  /**
   * A thread that is never started, so it can access exactly the segments that are not confined.
   */
  private static final Thread UNSTARTED_THREAD = Thread.ofVirtual().unstarted(() -> {});

  private final MemorySegment segment;
  private final @Nullable Object array;
  private final boolean confined;
  private final AtomicReference<@Nullable ByteBufferView> cachedView = new AtomicReference<>();

  private HostBuffer(
      MemorySegment segment, DataType type, @Nullable Allocation allocation, boolean owns) {
    super(type, segment.byteSize() / type.byteSize(), segment.address(), allocation, owns);
    this.segment = segment;
    this.array = segment.heapBase().orElse(null);
    this.confined = !segment.isAccessibleBy(UNSTARTED_THREAD);
  }

  /** Creates a view of a user's segment. */
  public static HostBuffer of(MemorySegment segment, DataType type) {
    if (segment == null) {
      throw new IllegalArgumentException("segment is null; expected a MemorySegment");
    }
    long elementBytes = bytesOf(type, 1);
    if (segment.byteSize() % elementBytes != 0) {
      throw new IllegalArgumentException(
          "the segment has %d bytes; expected a multiple of %d for %s"
              .formatted(segment.byteSize(), elementBytes, type));
    }
    return new HostBuffer(segment, type, null, false);
  }

  /** Creates the buffer that owns an allocation, whose memory is {@code segment}. */
  public static HostBuffer owning(Allocation allocation, MemorySegment segment, DataType type) {
    return new HostBuffer(segment, type, allocation, true);
  }

  /** Returns the segment without checks, for a call that has checked and retained this buffer. */
  public MemorySegment memory() {
    return segment;
  }

  /** Returns the array behind the buffer; null if it is native, or read-only, which hides it. */
  public @Nullable Object array() {
    return array;
  }

  /**
   * Returns a byte buffer view of a range of this native buffer, for one thread. The caller passes
   * the view to {@link #releaseView} afterwards.
   */
  public ByteBufferView acquireView(long offset, int bytes) {
    ByteBufferView cached = cachedView.getAndSet(null);
    return (cached != null && cached.covers(offset)
            ? cached
            : ByteBufferView.around(segment, offset))
        .select(offset, bytes);
  }

  /** Caches a view for the next {@link #acquireView}, so that a warm call allocates none. */
  public void releaseView(ByteBufferView view) {
    cachedView.setRelease(view);
  }

  /** Returns whether only one thread may access the memory. */
  public boolean isConfined() {
    return confined;
  }

  /** Returns whether this buffer stands for GPU memory, which only RDMA adapters can access. */
  public boolean isGpuBacked() {
    return allocation() instanceof Region region && region.isOnGpu();
  }

  @Override
  public boolean isOnGpu() {
    return false;
  }

  @Override
  public MemorySegment segment() {
    super.checkOpen("the buffer");
    return segment;
  }

  @Override
  public long address() {
    checkOpen("the buffer");
    if (!segment.isNative()) {
      throw new IllegalStateException(this + " is an array, which has no fixed address");
    }
    return start();
  }

  @Override
  public void checkOpen(String name) {
    super.checkOpen(name);
    if (!segment.scope().isAlive() && !isGpuBacked()) {
      throw new IllegalStateException(
          name + " (" + this + ") is in a closed arena; expected an open one");
    }
    if (confined && !segment.isAccessibleBy(Thread.currentThread())) {
      throw new IllegalArgumentException(
          name + " (" + this + ") is confined to another thread; expected Arena.ofShared()");
    }
  }

  @Override
  public void checkWritable(String name) {
    if (segment.isReadOnly()) {
      throw new IllegalArgumentException(
          name + " (" + this + ") is read-only; expected writable memory");
    }
  }

  @Override
  protected AbstractBuffer part(long byteOffset, long count) {
    MemorySegment part = segment.asSlice(byteOffset, count * type().byteSize());
    return new HostBuffer(part, type(), allocation(), false);
  }

  @Override
  protected void copy(AbstractBuffer source, AbstractBuffer target) {
    target.segment().copyFrom(source.segment());
  }

  @Override
  protected boolean sharesAddressSpaceWith(AbstractBuffer other) {
    if (!(other instanceof HostBuffer that)) {
      return false;
    }
    boolean isArrayHidden = segment.isReadOnly() || that.segment.isReadOnly();
    return isArrayHidden
        ? segment.asOverlappingSlice(that.segment).isPresent()
        : array == that.array;
  }
}
