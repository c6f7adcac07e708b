package io.jccl.peers.state;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.jccl.os.RawMemory;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.util.Objects;

/**
 * A byte array in a {@link SharedRankState} that one thread at a time replaces, and that any thread
 * or process reads atomically. There are two copies. The writer fills the unused copy and then
 * increments the version, so a writer that stops or dies half-way blocks no reader.
 */
final class VersionedSlot {
  private static final int HEADER_BYTES = 8; // holds the version, or a copy's length

  private final long address;
  private final int capacity;

  /** Wraps memory that reads as empty while it is zeroed. The capacity must be a multiple of 8. */
  VersionedSlot(long address, int capacity) {
    this.address = address;
    this.capacity = capacity;
  }

  static int bytes(int capacity) {
    return HEADER_BYTES + 2 * (HEADER_BYTES + capacity);
  }

  void publish(byte[] bytes) {
    Objects.checkFromIndexSize(0, bytes.length, capacity);
    long version = RawMemory.get(address) + 1;
    long copy = copyAddress(version);
    VarHandle.storeStoreFence(); // a reader that sees this copy change sees it as stale
    RawMemory.set(copy, bytes.length);
    MemorySegment.copy(
        bytes, 0, RawMemory.ALL_MEMORY, JAVA_BYTE, copy + HEADER_BYTES, bytes.length);
    RawMemory.setRelease(address, version);
  }

  byte[] read() {
    while (true) {
      long version = RawMemory.getAcquire(address);
      long copy = copyAddress(version);
      long length = Math.clamp(RawMemory.get(copy), 0, capacity);
      byte[] bytes = RawMemory.ALL_MEMORY.asSlice(copy + HEADER_BYTES, length).toArray(JAVA_BYTE);
      VarHandle.loadLoadFence();
      if (RawMemory.getAcquire(address) == version) {
        return bytes;
      }
    }
  }

  private long copyAddress(long version) {
    return address + HEADER_BYTES + (version & 1) * (HEADER_BYTES + capacity);
  }
}
