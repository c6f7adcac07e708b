package io.jccl.rdma;

import io.jccl.os.RawMemory;

/**
 * The layout of a clear-to-send (CTS) entry, or <i>grant</i>: a range of the receiver's buffer that
 * the sender may write to. An entry with a length of 0 says that the message must go through the
 * ring buffer instead.
 */
final class ClearToSend {
  static final int BYTES = 16;

  private static final int ENTRIES = 16;
  static final int FIFO_BYTES = ENTRIES * BYTES;

  /** The most that is granted at once. Only the first and last entries are short, so all fit. */
  static final int WINDOW_BYTES = ENTRIES / 2 * ImmediateData.MAX_CHUNK_BYTES;

  private ClearToSend() {}

  /**
   * Returns the offset of the entry with this number within an area of a {@link QueuePairGroup}.
   */
  static int offset(long number) {
    return (int) (number % ENTRIES) * BYTES;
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
    return Math.clamp(
        RawMemory.get(entry + Long.BYTES) & 0xffffffffL, 0, ImmediateData.MAX_CHUNK_BYTES);
  }
}
