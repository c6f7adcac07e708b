package io.jccl.cuda.driver;

import static io.jccl.cuda.driver.CudaDriver.cuPointerGetAttribute;
import static io.jccl.cuda.driver.CudaDriver.cuPointerGetAttributes;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Asks CUDA which allocation an address belongs to. An allocation's id is never reused, unlike its
 * address.
 */
public final class AllocationQuery {
  /**
   * The allocation at an address.
   *
   * @param ordinal its GPU, or -1 for host memory and for an address that CUDA does not know
   * @param id 0 if CUDA does not know the address
   * @param isFromMalloc whether it is from {@code cudaMalloc}, so that {@link LegacyIpc} can export
   *     it. A buffer in other memory may continue in the next allocation.
   */
  public record AllocationInfo(
      int ordinal, long id, long start, long bytes, boolean isFromMalloc) {}

  private static final int MEMORY_TYPE = 2;
  private static final int BUFFER_ID = 7;
  private static final int DEVICE_ORDINAL = 9;
  private static final int IS_LEGACY_IPC_CAPABLE = 10;
  private static final int RANGE_START = 11;
  private static final int RANGE_SIZE = 12;
  private static final int[] ATTRIBUTES = {
    MEMORY_TYPE, DEVICE_ORDINAL, BUFFER_ID, RANGE_START, RANGE_SIZE, IS_LEGACY_IPC_CAPABLE
  };

  private static final int MEMORY_TYPE_DEVICE = 2;

  private static final ThreadLocal<AllocationQuery> PER_THREAD =
      ThreadLocal.withInitial(AllocationQuery::new);

  private final MemorySegment attributes;
  private final MemorySegment results;
  private final MemorySegment resultAddresses;
  private final long[] words = new long[ATTRIBUTES.length];

  private AllocationQuery() {
    Arena arena = Arena.ofAuto();
    attributes = arena.allocateFrom(JAVA_INT, ATTRIBUTES);
    results = arena.allocate(JAVA_LONG, ATTRIBUTES.length);
    resultAddresses = arena.allocate(JAVA_LONG, ATTRIBUTES.length);
    for (int i = 0; i < ATTRIBUTES.length; i++) {
      resultAddresses.setAtIndex(JAVA_LONG, i, results.address() + (long) Long.BYTES * i);
    }
  }

  public static AllocationQuery forThisThread() {
    return PER_THREAD.get();
  }

  /** Returns 0 if CUDA does not know the address. This allocates nothing on the heap. */
  public long idOf(long address) {
    int status = cuPointerGetAttribute.invoke(results.address(), BUFFER_ID, address, 0);
    return status == CudaDriver.SUCCESS ? results.get(JAVA_LONG, 0) : 0;
  }

  public AllocationInfo describe(long address) {
    int status =
        cuPointerGetAttributes.invoke(
            ATTRIBUTES.length, attributes.address(), resultAddresses.address(), address);
    MemorySegment.copy(results, JAVA_LONG, 0, words, 0, words.length);
    int memoryType = status == CudaDriver.SUCCESS ? (int) words[0] : 0;
    if (memoryType == 0) {
      return new AllocationInfo(-1, 0, address, 0, false);
    }
    int ordinal = memoryType == MEMORY_TYPE_DEVICE ? (int) words[1] : -1;
    return new AllocationInfo(ordinal, words[2], words[3], words[4], (byte) words[5] != 0);
  }
}
