package io.jccl.nccl;

import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.cuda.NcclInterop;
import io.jccl.memory.AbstractBuffer;
import java.lang.foreign.Arena;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.atomic.AtomicLong;

/** Implements {@code ncclMemAlloc} and {@code ncclMemFree}. */
final class NcclMemory {
  private static final int PAGE_BYTES = 4096;

  private record GpuAllocation(long end, int device) {}

  private static final NavigableMap<Long, GpuAllocation> GPU_ALLOCATIONS =
      new ConcurrentSkipListMap<>();
  private static final Map<Long, Arena> HOST_ALLOCATIONS = new ConcurrentHashMap<>();
  private static final AtomicLong FREE_COUNT = new AtomicLong();

  private NcclMemory() {}

  static long allocate(long bytes) {
    if (AbstractBuffer.bytesOf(DataType.INT8, bytes) == 0) {
      return 0;
    }
    int device = NcclInterop.currentDevice();
    if (device >= 0) {
      return allocate(CudaDevice.of(device), bytes);
    }
    Arena arena = Arena.ofShared();
    long address = arena.allocate(bytes, PAGE_BYTES).address();
    HOST_ALLOCATIONS.put(address, arena);
    return address;
  }

  static long allocate(CudaDevice device, long bytes) {
    long address = NcclInterop.allocate(device, bytes);
    GPU_ALLOCATIONS.put(address, new GpuAllocation(address + bytes, device.ordinal()));
    return address;
  }

  static void free(long address) {
    FREE_COUNT.incrementAndGet();
    GPU_ALLOCATIONS.remove(address);
    Arena arena = HOST_ALLOCATIONS.remove(address);
    if (arena != null) {
      arena.close();
    } else if (!NcclInterop.free(address)) {
      throw new IllegalArgumentException(
          "0x%x is not from ncclMemAlloc, or was freed before".formatted(address));
    }
  }

  /**
   * Returns the GPU that an address belongs to, or -1. It asks CUDA only about addresses outside
   * this class's GPU allocations.
   */
  static int deviceOf(long address) {
    Map.Entry<Long, GpuAllocation> floor = GPU_ALLOCATIONS.floorEntry(address);
    return floor != null && address < floor.getValue().end
        ? floor.getValue().device
        : NcclInterop.deviceOf(address);
  }

  /**
   * Returns the number of frees so far. When it changes, a cached view may refer to freed memory.
   */
  static long freeCount() {
    return FREE_COUNT.get();
  }
}
