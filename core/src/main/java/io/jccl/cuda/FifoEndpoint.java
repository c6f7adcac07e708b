package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.MemorySegment;

/**
 * One endpoint of a FIFO: the first fields of {@code FifoEndpoint} in {@code fifo.cuh}. A rank has
 * four for each peer: receiving and sending, for collectives and for transfers.
 *
 * @param near the control block that this rank polls
 * @param far the control block that the other endpoint polls
 * @param loans the table of addresses at which the peer's exposed memory is mapped, or 0
 * @param ownBells the control block in host memory whose wait flags wake this rank's streams, or 0
 *     if they never wait on one
 * @param farBells the same for the other endpoint
 * @param isFar whether the other endpoint is outside this GPU, so that fences need system scope
 * @param isOnHost whether the control blocks are in host memory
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

  /** The channels, which say what kind of call a FIFO carries. */
  static final int COLLECTIVES = 0;

  static final int TRANSFERS = 1;

  /**
   * Returns the index of the receiving endpoint for a channel and peer. The sending one is next.
   */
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
