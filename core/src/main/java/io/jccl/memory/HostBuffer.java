package io.jccl.memory;

import io.jccl.DataType;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** A buffer in host memory. All access goes through its segment, whose scope guards it. */
public final class HostBuffer extends AbstractBuffer {
  /** Never started, so it can reach exactly the segments that every thread can. */
  private static final Thread STRANGER = Thread.ofVirtual().unstarted(() -> {});

  private final MemorySegment segment;
  private final @Nullable Object array; // null if native, and if read-only, which hides it
  private final boolean confined;
  private final AtomicReference<@Nullable ByteBufferView> spareWindow = new AtomicReference<>();

  private HostBuffer(
      MemorySegment segment, DataType type, @Nullable Allocation allocation, boolean owns) {
    super(type, segment.byteSize() / type.byteSize(), segment.address(), allocation, owns);
    this.segment = segment;
    this.array = segment.heapBase().orElse(null);
    this.confined = !segment.isAccessibleBy(STRANGER);
  }

  /** Views a user's segment. */
  public static HostBuffer of(MemorySegment segment, DataType type) {
    if (segment == null) {
      throw new IllegalArgumentException("segment is null; expected a MemorySegment");
    }
    long each = bytesOf(type, 1);
    if (segment.byteSize() % each != 0) {
      throw new IllegalArgumentException(
          "the segment has %d bytes; expected a multiple of %d for %s"
              .formatted(segment.byteSize(), each, type));
    }
    return new HostBuffer(segment, type, null, false);
  }

  /** The buffer that owns an allocation, whose memory is {@code segment}. */
  public static HostBuffer owning(Allocation allocation, MemorySegment segment, DataType type) {
    return new HostBuffer(segment, type, allocation, true);
  }

  /** The segment, for a call that has checked and retained this buffer. */
  public MemorySegment memory() {
    return segment;
  }

  /**
   * These bytes of native memory, for one thread, which hands them to {@link #keepWindow} after.
   */
  public ByteBufferView takeWindow(long at, int bytes) {
    ByteBufferView spare = spareWindow.getAndSet(null);
    return (spare != null && spare.isAround(at) ? spare : ByteBufferView.around(segment, at))
        .select(at, bytes);
  }

  /** Keeps a window for the next taker, so that a warm call allocates none. */
  public void keepWindow(ByteBufferView view) {
    spareWindow.setRelease(view);
  }

  /** Whether only one thread may touch the memory. */
  public boolean isConfined() {
    return confined;
  }

  /** Whether it stands for a GPU's memory, which only RDMA adapters can reach. */
  public boolean isOutOfReach() {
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
    if (!segment.scope().isAlive() && !isOutOfReach()) {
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
  protected boolean sharesSpaceWith(AbstractBuffer other) {
    if (!(other instanceof HostBuffer that)) {
      return false;
    }
    boolean hidden = segment.isReadOnly() || that.segment.isReadOnly();
    return hidden ? segment.asOverlappingSlice(that.segment).isPresent() : array == that.array;
  }
}
