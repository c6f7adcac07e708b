package io.jccl.cuda.connect;

import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.PinnedMemoryPool;
import io.jccl.memory.CleanupStack;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;

/**
 * Cuts pieces that live as long as a rank from slabs, which it allocates as it needs them. It adds
 * no padding, so a piece is aligned if the sizes of all earlier ones are. It is not thread-safe.
 */
final class SlabAllocator {
  private final long slabBytes;
  private final LongUnaryOperator newSlab;
  private final AtomicLong allocatedBytes = new AtomicLong();
  private long next;
  private long end;

  /** {@code newSlab} allocates a number of bytes, and returns their address. */
  SlabAllocator(long slabBytes, LongUnaryOperator newSlab) {
    this.slabBytes = slabBytes;
    this.newSlab = newSlab;
  }

  /** Returns an allocator of zeroed, pinned host memory. */
  static SlabAllocator pinned(GpuContext device, long slabBytes, CleanupStack cleanup) {
    return new SlabAllocator(
        slabBytes,
        bytes ->
            cleanup.own(PinnedMemoryPool.allocate(device, bytes), DeviceRegion::close).address);
  }

  /** Allocates a new slab now, for the next pieces. */
  void startSlab() {
    next = allocateSlab(slabBytes);
    end = next + slabBytes;
  }

  /** Returns the address of a new piece. One that is larger than a slab is allocated by itself. */
  long allocate(long bytes) {
    if (bytes > slabBytes) {
      return allocateSlab(bytes);
    }
    if (end - next < bytes) {
      startSlab();
    }
    next += bytes;
    return next - bytes;
  }

  private long allocateSlab(long bytes) {
    long address = newSlab.applyAsLong(bytes);
    allocatedBytes.addAndGet(bytes);
    return address;
  }

  /** Returns the size of all slabs. Any thread may call this. */
  long allocatedBytes() {
    return allocatedBytes.get();
  }
}
