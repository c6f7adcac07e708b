package io.jccl.rdma;

/**
 * The word that comes with each write on a link: its kind, its length, and how many chunks from the
 * other side have been used up since that was last said.
 */
final class ImmediateData {
  static final int MOST_BYTES = 128 << 10;

  /** Data in the receiver's ring. */
  static final int RING = 1;

  /** The same, and the sender awaits grants for the message whose header this ends. */
  static final int ASKING = 2;

  /** Data in the place that the receiver granted. */
  static final int DIRECT = 3;

  /** A note: the next entry of the mailbox says where data may go. */
  static final int GRANT = 4;

  /** A note with nothing but the count. */
  static final int CREDIT = 5;

  /** Each starts a cache line of the ring. */
  private static final int ALIGNMENT = 64;

  private ImmediateData() {}

  static int word(int kind, int bytes, int credits) {
    return kind << 28 | credits << 20 | bytes;
  }

  static int kind(int word) {
    return word >>> 28;
  }

  static int credits(int word) {
    return word >>> 20 & 0xff;
  }

  static int bytes(int word) {
    return word & 0xfffff;
  }

  /** How much of the ring it takes. */
  static int footprint(int word) {
    return kind(word) == DIRECT ? 0 : (bytes(word) + ALIGNMENT - 1) & -ALIGNMENT;
  }
}
