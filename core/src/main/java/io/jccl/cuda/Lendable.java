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
record Lendable(Shareable memory) {
  private static final NavigableMap<Long, Lendable> ALL = new ConcurrentSkipListMap<>();

  /** Zeroed memory, which every GPU of this process that can reach it may use. */
  static Window allocate(GpuDevice device, long bytes) {
    Shareable memory = Shareable.onGpu(device, bytes);
    Window mapped = memory.window();
    ALL.put(mapped.address, new Lendable(memory));
    Window window =
        new Window(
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
          .forEach(peer -> Shareable.admit(device, peer, mapped));
    } catch (RuntimeException e) {
      window.close();
      throw e;
    }
    return window;
  }

  /** The allocation that holds a buffer, if one of these does. */
  static @Nullable Lendable around(AbstractBuffer buffer) {
    Map.Entry<Long, Lendable> below = ALL.floorEntry(buffer.start());
    boolean holds =
        below != null
            && buffer.start() + buffer.bytes() <= below.getKey() + below.getValue().window().bytes;
    return below != null && holds ? below.getValue() : null;
  }

  Window window() {
    return memory.window();
  }

  /** Another descriptor for the memory; null if that has been freed. */
  @Nullable MemoryFile duplicateFile() {
    synchronized (memory) {
      return window().isClosed() ? null : requireNonNull(memory.file()).duplicate();
    }
  }
}
