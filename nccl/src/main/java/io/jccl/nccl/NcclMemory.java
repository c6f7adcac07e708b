package io.jccl.nccl;

import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.cuda.NcclInterop;
import io.jccl.memory.AbstractBuffer;
import io.jccl.os.Pages;
import java.lang.foreign.Arena;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Implements {@code ncclMemAlloc} and {@code ncclMemFree}. */
final class NcclMemory {
  private static final Map<Long, Arena> HOST_ALLOCATIONS = new ConcurrentHashMap<>();
  private static final AtomicLong FREE_COUNT = new AtomicLong();

  private NcclMemory() {}

  static long allocate(long bytes) {
    if (AbstractBuffer.bytesOf(DataType.INT8, bytes) == 0) {
      return 0;
    }
    int device = NcclInterop.currentDevice();
    if (device >= 0) {
      return NcclInterop.allocate(CudaDevice.of(device), bytes);
    }
    Arena arena = Arena.ofShared();
    long address = arena.allocate(bytes, Pages.BYTES).address();
    HOST_ALLOCATIONS.put(address, arena);
    return address;
  }

  static void free(long address) {
    FREE_COUNT.incrementAndGet();
    Arena arena = HOST_ALLOCATIONS.remove(address);
    if (arena != null) {
      arena.close();
    } else if (!NcclInterop.free(address)) {
      throw new IllegalArgumentException(
          "0x%x is not from ncclMemAlloc, or was freed before".formatted(address));
    }
  }

  /**
   * Returns the number of frees so far. When it changes, a cached view may refer to freed memory.
   */
  static long freeCount() {
    return FREE_COUNT.get();
  }
}
