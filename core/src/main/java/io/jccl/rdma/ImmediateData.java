package io.jccl.rdma;

/**
 * Encodes the 32-bit immediate value of each RDMA write on a link. It holds the write's kind, its
 * length, and the credits: the number of chunks from the other end that have been consumed since
 * the last report.
 */
final class ImmediateData {
  static final int MAX_CHUNK_BYTES = 128 << 10;

  /** Data in the receiver's ring buffer. */
  static final int RING = 1;

  /** Data in the ring buffer that ends a message's header. The sender now waits for grants. */
  static final int REQUEST_TO_SEND = 2;

  /** Data written directly to a range that the receiver granted. */
  static final int DIRECT = 3;

  /** A control write: the next entry of the clear-to-send FIFO says where data may go. */
  static final int GRANT = 4;

  /** A control write that carries only credits. */
  static final int CREDIT = 5;

  /** The header of a message of {@link RdmaSlots}. The length holds the index of its slot. */
  static final int SLOT = 6;

  /** The same for a message without data. */
  static final int EMPTY_SLOT = 7;

  /** A credit of {@link RdmaSlots}, which the length holds. */
  static final int SLOT_CREDIT = 8;

  /** Each chunk starts on a cache line of the ring buffer. */
  private static final int ALIGNMENT = 64;

  private ImmediateData() {}

  static int encode(int kind, int bytes, int credits) {
    return kind << 28 | credits << 20 | bytes;
  }

  static int kind(int immediate) {
    return immediate >>> 28;
  }

  static int credits(int immediate) {
    return immediate >>> 20 & 0xff;
  }

  static int bytes(int immediate) {
    return immediate & 0xfffff;
  }

  /** Returns how many bytes of the ring buffer a chunk occupies. */
  static int ringBytes(int immediate) {
    return kind(immediate) == DIRECT ? 0 : (bytes(immediate) + ALIGNMENT - 1) & -ALIGNMENT;
  }
}
