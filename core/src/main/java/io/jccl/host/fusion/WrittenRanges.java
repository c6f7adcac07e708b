package io.jccl.host.fusion;

import io.jccl.memory.HostBuffer;
import java.util.Arrays;

/**
 * Tells whether a buffer overlaps any of a set of writable buffers, in logarithmic time when it
 * does not, and without allocating.
 *
 * <p>Each buffer gets a range on one line of numbers, where an array is placed by its identity
 * hash. Two arrays may land on the same range, so the buffers themselves confirm an overlap.
 */
final class WrittenRanges {
  /** Arrays lie this many bits apart, which keeps a hash of 31 bits from overflowing. */
  private static final int ARRAY_BITS = 31;

  private final HostBuffer[] buffers;
  private int bufferCount;

  /** The start and the end of each range in the union of the buffers' ranges, in order. */
  private final long[] bounds;

  private int boundCount;

  WrittenRanges(int capacity) {
    buffers = new HostBuffer[capacity];
    bounds = new long[2 * capacity];
  }

  void add(HostBuffer buffer) {
    buffers[bufferCount++] = buffer;
    long start = startOf(buffer);
    long end = start + buffer.bytes();
    // The ranges from first to last touch the new one, and are merged with it.
    int first = countBelow(start) & -2;
    int last = first;
    for (; last < boundCount && bounds[last] <= end; last += 2) {
      start = Math.min(start, bounds[last]);
      end = Math.max(end, bounds[last + 1]);
    }
    if (last < boundCount) {
      System.arraycopy(bounds, last, bounds, first + 2, boundCount - last);
    }
    bounds[first] = start;
    bounds[first + 1] = end;
    boundCount += first + 2 - last;
  }

  boolean overlaps(HostBuffer buffer) {
    long start = startOf(buffer);
    int next = countBelow(start + 1) & -2; // the first range that ends after the start
    boolean hidesItsArray = buffer.array() == null && !buffer.memory().isNative();
    if (hidesItsArray || (next < boundCount && bounds[next] < start + buffer.bytes())) {
      for (int i = 0; i < bufferCount; i++) {
        if (buffers[i].overlaps(buffer)) {
          return true;
        }
      }
    }
    return false;
  }

  void clear() {
    Arrays.fill(buffers, 0, bufferCount, null);
    bufferCount = 0;
    boundCount = 0;
  }

  private static long startOf(HostBuffer buffer) {
    return ((long) System.identityHashCode(buffer.array()) << ARRAY_BITS) + buffer.start();
  }

  private int countBelow(long value) {
    if (boundCount == 0 || bounds[boundCount - 1] < value) {
      return boundCount; // buffers often come in order
    }
    int index = Arrays.binarySearch(bounds, 0, boundCount, value);
    return index < 0 ? ~index : index;
  }
}
