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

  static ByteBufferView around(MemorySegment segment, long offset) {
    long start = offset & -STRIDE;
    long length = Math.min(segment.byteSize() - start, STRIDE + STRIDE / 2);
    return new ByteBufferView(start, segment.asSlice(start, length).asByteBuffer());
  }

  boolean covers(long offset) {
    return start == (offset & -STRIDE);
  }

  ByteBufferView select(long offset, int length) {
    bytes.limit((int) (offset - start) + length).position((int) (offset - start));
    return this;
  }
}
