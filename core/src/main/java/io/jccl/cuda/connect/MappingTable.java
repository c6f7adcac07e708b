package io.jccl.cuda.connect;

import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.ExportableAllocation;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.memory.CleanupStack;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Queue;

/**
 * The table in which one rank's kernels look up a {@link BufferHandle}. Changes are uploaded
 * together, because each upload competes with the program's launches. Only the {@link
 * IpcRegistry}'s thread makes them.
 */
final class MappingTable {
  final DeviceRegion region;

  private final GpuContext device;
  private final long[] words;
  private final Queue<Runnable> afterUpload = new ArrayDeque<>();

  // The range of words that holds all changes since the last upload.
  private int firstChanged = Integer.MAX_VALUE;
  private int lastChanged;

  MappingTable(GpuContext device, int localRanks, CleanupStack cleanup) {
    this.device = device;
    words = new long[BufferHandle.ENTRIES * localRanks];
    region =
        cleanup.own(
            ExportableAllocation.allocate(device, (long) Long.BYTES * words.length),
            DeviceRegion::close);
  }

  /** Returns the address of an entry in a local rank's row. */
  long addressOf(int localRank, int entry) {
    return region.address + Long.BYTES * ((long) BufferHandle.ENTRIES * localRank + entry);
  }

  /** Changes an entry in the next {@link #upload}, which then runs an action. */
  void set(int localRank, int entry, long address, Runnable whenUploaded) {
    int index = BufferHandle.ENTRIES * localRank + entry;
    words[index] = address;
    firstChanged = Math.min(firstChanged, index);
    lastChanged = Math.max(lastChanged, index);
    afterUpload.add(whenUploaded);
  }

  /** Zeroes an entry before it returns. */
  void clear(int localRank, int entry) {
    set(localRank, entry, 0, () -> {});
    upload();
  }

  /**
   * The entries between the changed ones get the bytes that they have, so kernels may read them.
   */
  void upload() {
    if (firstChanged <= lastChanged) {
      long offset = (long) Long.BYTES * firstChanged;
      long bytes = Long.BYTES * (lastChanged + 1L - firstChanged);
      device
          .memory()
          .upload(MemorySegment.ofArray(words).asSlice(offset, bytes), region.address + offset);
      firstChanged = Integer.MAX_VALUE;
      lastChanged = 0;
    }
    for (Runnable action = afterUpload.poll(); action != null; action = afterUpload.poll()) {
      action.run();
    }
  }
}
