package io.jccl.transport;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/** Native memory that holds the bytes between its buffer's position and limit. */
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

  void append(MemorySegment from, long at, int length) {
    MemorySegment.copy(from, at, memory, bytes.limit(), length);
    bytes.limit(bytes.limit() + length);
  }

  void copyTo(IoBuffer other) {
    other.append(memory, bytes.position(), length());
  }

  /** Moves out up to {@code most} bytes, and returns how many. */
  int take(MemorySegment into, long at, int most) {
    int length = Math.min(most, length());
    MemorySegment.copy(memory, bytes.position(), into, at, length);
    drop(length);
    return length;
  }

  /** Forgets the first bytes. Once none is left, all the memory is room again. */
  void drop(int length) {
    bytes.position(bytes.position() + length);
    if (isEmpty()) {
      bytes.limit(0);
    }
  }
}
