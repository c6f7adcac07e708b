package io.jccl.transport;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/**
 * A native buffer for socket I/O. Its content lies between its byte buffer's position and limit.
 */
final class IoBuffer {
  private final MemorySegment memory;
  private final ByteBuffer bytes;

  IoBuffer(MemorySegment memory) {
    this.memory = memory;
    bytes = memory.asByteBuffer().limit(0);
  }

  ByteBuffer bytes() {
    return bytes;
  }

  int length() {
    return bytes.remaining();
  }

  boolean isEmpty() {
    return !bytes.hasRemaining();
  }

  int room() {
    return bytes.capacity() - bytes.limit();
  }

  void append(MemorySegment from, long offset, int length) {
    MemorySegment.copy(from, offset, memory, bytes.limit(), length);
    bytes.limit(bytes.limit() + length);
  }

  void copyTo(IoBuffer other) {
    other.append(memory, bytes.position(), length());
  }

  /** Moves up to {@code maxBytes} bytes out of the buffer, and returns how many it moved. */
  int take(MemorySegment into, long offset, int maxBytes) {
    int length = Math.min(maxBytes, length());
    MemorySegment.copy(memory, bytes.position(), into, offset, length);
    drop(length);
    return length;
  }

  /**
   * Discards the first {@code length} bytes. Once the buffer is empty, all its memory is free
   * again.
   */
  void drop(int length) {
    bytes.position(bytes.position() + length);
    if (isEmpty()) {
      bytes.limit(0);
    }
  }
}
