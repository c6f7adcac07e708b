package io.jccl.memory;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/**
 * A range of a native segment as a byte buffer, for I/O. Unlike a raw address, it keeps the
 * segment's arena from being closed during a system call.
 */
public record ByteBufferView(long start, ByteBuffer bytes) {
  /**
   * A byte buffer holds under 2 GB, so views start at multiples of this and overlap by half of it.
   */
  private static final long STRIDE = 1 << 30;

  static ByteBufferView around(MemorySegment segment, long at) {
    long start = at & -STRIDE;
    long length = Math.min(segment.byteSize() - start, STRIDE + STRIDE / 2);
    return new ByteBufferView(start, segment.asSlice(start, length).asByteBuffer());
  }

  boolean isAround(long at) {
    return start == (at & -STRIDE);
  }

  ByteBufferView select(long at, int length) {
    bytes.limit((int) (at - start) + length).position((int) (at - start));
    return this;
  }
}
