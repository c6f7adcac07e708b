package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.MemorySegment;

/**
 * One end of a FIFO: the first fields of {@code End} in {@code fifo.cuh}. A rank has four for each
 * peer: in and out, for collectives and for transfers.
 *
 * @param near the box that this rank polls
 * @param far the one that the other end polls
 * @param loans the table of what the peer has lent, or 0
 * @param isFar whether the other end is beyond this GPU
 * @param rings whether the other end may be asleep
 */
record End(
    long near,
    long far,
    long slots,
    long slotBytes,
    long loans,
    int peer,
    boolean isFar,
    boolean rings) {
  static final int BYTES = 1152;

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
    to.set(JAVA_INT, at + 40, peer);
    to.set(JAVA_SHORT, at + 44, (short) (isFar ? 1 : 0));
    to.set(JAVA_SHORT, at + 46, (short) (rings ? 1 : 0));
  }
}
