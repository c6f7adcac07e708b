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
  private static final int HEAD_BYTES = 8; // holds the version, or a copy's length

  private final long address;
  private final int capacity;

  /** Wraps memory that reads as empty while it is zeroed. The capacity must be a multiple of 8. */
  VersionedSlot(long address, int capacity) {
    this.address = address;
    this.capacity = capacity;
  }

  static int bytes(int capacity) {
    return HEAD_BYTES + 2 * (HEAD_BYTES + capacity);
  }

  void show(byte[] bytes) {
    Objects.checkFromIndexSize(0, bytes.length, capacity);
    long version = RawMemory.get(address) + 1;
    long slot = slot(version);
    VarHandle.storeStoreFence(); // a reader that sees this copy change sees it as stale
    RawMemory.set(slot, bytes.length);
    MemorySegment.copy(bytes, 0, RawMemory.EVERYTHING, JAVA_BYTE, slot + HEAD_BYTES, bytes.length);
    RawMemory.setRelease(address, version);
  }

  byte[] read() {
    while (true) {
      long version = RawMemory.getAcquire(address);
      long slot = slot(version);
      long length = Math.clamp(RawMemory.get(slot), 0, capacity);
      byte[] bytes = RawMemory.EVERYTHING.asSlice(slot + HEAD_BYTES, length).toArray(JAVA_BYTE);
      VarHandle.loadLoadFence();
      if (RawMemory.getAcquire(address) == version) {
        return bytes;
      }
    }
  }

  private long slot(long version) {
    return address + HEAD_BYTES + (version & 1) * (HEAD_BYTES + capacity);
  }
}
