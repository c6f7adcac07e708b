package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuMemHostAlloc;
import static java.util.Objects.requireNonNull;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * Host memory that every GPU reaches, at the same address. Freeing it would wait for every kernel,
 * so it is kept for reuse instead.
 */
final class Pinned {
  static final int PORTABLE_AND_MAPPED = 3;
  private static final long SMALLEST = 4096;
  private static final long SLAB_BYTES = 256 << 10;

  /** Addresses, by their size. Guarded by the class. */
  private static final Map<Long, Deque<Long>> SPARE = new HashMap<>();

  private Pinned() {}

  /** Zeroed memory. */
  static Window take(GpuDevice device, long bytes) {
    long step = Math.max(SMALLEST, Long.highestOneBit(bytes) / 4);
    long size = Math.ceilDiv(Math.max(bytes, 1), step) * step;
    long address = find(device, size);
    Window window = new Window(address, size, () -> giveBack(address, size));
    window.segment().fill((byte) 0);
    return window;
  }

  private static synchronized long find(GpuDevice device, long size) {
    Deque<Long> spare = SPARE.computeIfAbsent(size, _ -> new ArrayDeque<>());
    if (spare.isEmpty()) {
      long pieces = Math.max(1, SLAB_BYTES / size);
      long slab =
          Driver.output(
              out -> device.call(cuMemHostAlloc, out, pieces * size, PORTABLE_AND_MAPPED));
      LongStream.range(0, pieces).forEach(i -> spare.add(slab + i * size));
    }
    return spare.remove();
  }

  private static synchronized void giveBack(long address, long size) {
    requireNonNull(SPARE.get(size)).add(address);
  }
}
