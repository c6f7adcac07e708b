package io.jccl.rdma;

import io.jccl.os.RawMemory;

/**
 * An entry of a mailbox: a range of the receiver's buffer that the sender may fill. One of no bytes
 * says that the message must come through the ring.
 */
final class ClearToSend {
  static final int BYTES = 16;

  private static final int ENTRIES = 16;
  static final int MAILBOX_BYTES = ENTRIES * BYTES;

  /** No more is granted at once. Only the first and last entry are short, so they all fit. */
  static final int WINDOW_BYTES = ENTRIES / 2 * ImmediateData.MOST_BYTES;

  private ClearToSend() {}

  /** Where the entry of that number lies within a side of a {@link QueuePairGroup}. */
  static int offset(long number) {
    return QueuePairGroup.RING_BYTES + (int) (number % ENTRIES) * BYTES;
  }

  static void write(long entry, long address, int key, int bytes) {
    RawMemory.set(entry, address);
    RawMemory.set(entry + Long.BYTES, (long) key << 32 | bytes);
  }

  static long address(long entry) {
    return RawMemory.get(entry);
  }

  static int key(long entry) {
    return (int) (RawMemory.get(entry + Long.BYTES) >>> 32);
  }

  static int bytes(long entry) {
    return Math.clamp(RawMemory.get(entry + Long.BYTES) & 0xffffffffL, 0, ImmediateData.MOST_BYTES);
  }
}
