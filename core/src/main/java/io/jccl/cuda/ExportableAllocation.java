package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.AbstractBuffer;
import io.jccl.os.MemoryFile;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * GPU memory that other processes can map. It is known by its address, since a call may name it
 * through a pointer, and on a communicator that is younger than it is.
 */
record ExportableAllocation(IpcMemory memory) {
  private static final NavigableMap<Long, ExportableAllocation> ALL = new ConcurrentSkipListMap<>();

  /** Zeroed memory, which every GPU of this process that can reach it may use. */
  static DeviceRegion allocate(GpuDevice device, long bytes) {
    IpcMemory memory = IpcMemory.onGpu(device, bytes);
    DeviceRegion mapped = memory.region();
    ALL.put(mapped.address, new ExportableAllocation(memory));
    DeviceRegion region =
        new DeviceRegion(
            mapped.address,
            mapped.bytes,
            () -> {
              ALL.remove(mapped.address);
              synchronized (memory) {
                mapped.close();
                memory.close();
              }
            });
    try {
      IntStream.range(0, GpuDevice.count())
          .filter(peer -> peer != device.ordinal() && device.isReachedBy(peer))
          .forEach(peer -> IpcMemory.admit(device, peer, mapped));
    } catch (RuntimeException e) {
      region.close();
      throw e;
    }
    return region;
  }

  /** The allocation that holds a buffer, if one of these does. */
  static @Nullable ExportableAllocation around(AbstractBuffer buffer) {
    Map.Entry<Long, ExportableAllocation> below = ALL.floorEntry(buffer.start());
    boolean holds =
        below != null
            && buffer.start() + buffer.bytes() <= below.getKey() + below.getValue().region().bytes;
    return below != null && holds ? below.getValue() : null;
  }

  DeviceRegion region() {
    return memory.region();
  }

  /** Another descriptor for the memory; null if that has been freed. */
  @Nullable MemoryFile duplicateFile() {
    synchronized (memory) {
      return region().isClosed() ? null : requireNonNull(memory.file()).duplicate();
    }
  }
}
