package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.MemorySegment;

/**
 * One end of a FIFO: the first fields of {@code FifoEndpoint} in {@code fifo.cuh}. A rank has four
 * for each peer: in and out, for collectives and for transfers.
 *
 * @param near the box that this rank polls
 * @param far the one that the other end polls
 * @param loans the table of what the peer has lent, or 0
 * @param ownBells the box in host memory whose bells wake this rank, or 0 if it never sleeps
 * @param farBells the same for the other end
 * @param isFar whether the other end is beyond this GPU
 * @param isOnHost whether the boxes are
 */
record FifoEndpoint(
    long near,
    long far,
    long slots,
    long slotBytes,
    long loans,
    long ownBells,
    long farBells,
    int peer,
    boolean isFar,
    boolean isOnHost) {
  static final int BYTES = 1408;

  /** The channels: what travels through a FIFO. */
  static final int COLLECTIVES = 0;

  static final int TRANSFERS = 1;

  /** The index of the receiving end for a channel and peer. The sending end is the next. */
  static int index(int channel, int peer, int size) {
    return 2 * (channel * size + peer);
  }

  void writeTo(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, near);
    to.set(JAVA_LONG, at + 8, far);
    to.set(JAVA_LONG, at + 16, slots);
    to.set(JAVA_LONG, at + 24, slotBytes);
    to.set(JAVA_LONG, at + 32, loans);
    to.set(JAVA_LONG, at + 40, ownBells);
    to.set(JAVA_LONG, at + 48, farBells);
    to.set(JAVA_INT, at + 56, peer);
    to.set(JAVA_SHORT, at + 60, (short) (isFar ? 1 : 0));
    to.set(JAVA_SHORT, at + 62, (short) (isOnHost ? 1 : 0));
  }
}
