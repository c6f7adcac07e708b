package io.jccl.nccl;

import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.cuda.NcclInterop;
import io.jccl.cuda.driver.AllocationQuery.AllocationInfo;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.HostBuffer;
import io.jccl.wait.MonotonicClock;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Converts one communicator's pointers and stream handles into the Java API's buffers and streams.
 * It caches recent ones, because programs repeat their calls and a conversion has to query CUDA.
 * Only one thread at a time may use it.
 */
final class PointerCache {
  private static final int SLOT_BITS = 8;
  private static final int MAX_STREAMS = 256;

  /**
   * A call cannot end, and its memory be unmapped and replaced by another kind, in less time than
   * this. So calls in quick succession need not ask CUDA whether that has happened.
   */
  private static final long MIN_REPLACEMENT_NANOS = 20_000;

  private final @Nullable CudaDevice device;
  private final @Nullable AbstractBuffer[] views = new AbstractBuffer[1 << SLOT_BITS];
  private final long[] allocationIds = new long[views.length];
  private final long[] lastUseNanos = new long[views.length];
  private final Map<Long, CudaStream> streams = new HashMap<>();
  private @Nullable CudaStream lastStream;
  private long lastHandle;
  private long freeCount;

  PointerCache(@Nullable CudaDevice device) {
    this.device = device;
  }

  AbstractBuffer buffer(long address, String name, DataType type, long count) {
    if (freeCount != NcclMemory.freeCount()) {
      freeCount = NcclMemory.freeCount();
      Arrays.fill(views, null);
    }
    int slot = (int) (((address + count) * 0x9e3779b97f4a7c15L) >>> (Long.SIZE - SLOT_BITS));
    AbstractBuffer view = views[slot];
    boolean isHit =
        view != null && view.start() == address && view.count() == count && view.type() == type;
    if (view == null || !isHit || (device != null && count != 0 && mayBeReplaced(view, slot))) {
      views[slot] = null; // The address may now be one that newView refuses.
      view =
          newView(count == 0 ? 0 : Pointers.checkNotNull(address, name), name, type, count, slot);
      views[slot] = view;
      lastUseNanos[slot] = MonotonicClock.nanoTime();
    }
    return view;
  }

  /**
   * Whether the program may have freed a view's memory. Its address may then belong to the host, or
   * to any GPU.
   */
  private boolean mayBeReplaced(AbstractBuffer view, int slot) {
    if (!view.isOnGpu()) {
      return true;
    }
    long previousUse = lastUseNanos[slot];
    lastUseNanos[slot] = MonotonicClock.nanoTime();
    return lastUseNanos[slot] - previousUse >= MIN_REPLACEMENT_NANOS
        && (allocationIds[slot] == 0
            || NcclInterop.allocationId(view.start()) != allocationIds[slot]);
  }

  /** An empty transfer has no memory to classify, so it takes the GPU path if there is a GPU. */
  private AbstractBuffer newView(long address, String name, DataType type, long count, int slot) {
    long bytes = AbstractBuffer.bytesOf(type, count);
    AllocationInfo allocation =
        device == null || count == 0 ? null : NcclInterop.allocationAt(address);
    if (device == null || (allocation != null && allocation.ordinal() < 0)) {
      return HostBuffer.of(Pointers.bytes(address, name, bytes), type);
    }
    if (allocation != null) {
      if (allocation.ordinal() != device.ordinal()) {
        throw new IllegalArgumentException(
            "%s is on GPU %d; expected memory of %s, where comm is"
                .formatted(name, allocation.ordinal(), device));
      }
      long left = allocation.start() + allocation.bytes() - address;
      if (allocation.isFromMalloc() && bytes > left) {
        throw new IllegalArgumentException(
            "%s has %d bytes until its allocation ends; expected at least %d, for the count"
                .formatted(name, left, bytes));
      }
      allocationIds[slot] = allocation.id();
    }
    return (AbstractBuffer) NcclInterop.view(device, address, type, count);
  }

  /** Returns null if there is no GPU. */
  @Nullable CudaStream stream(long handle) {
    if (device != null && (lastStream == null || handle != lastHandle)) {
      if (streams.size() == MAX_STREAMS) {
        streams.clear();
      }
      lastStream = streams.computeIfAbsent(handle, device::wrapStream);
      lastHandle = handle;
    }
    return lastStream;
  }
}
