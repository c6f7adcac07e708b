package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.MemorySegment;

/**
 * One endpoint of a FIFO: the first fields of {@code FifoEndpoint} in {@code fifo.cuh}. A rank has
 * four for each peer: receiving and sending, for collectives and for transfers.
 *
 * @param local the control block that this rank polls
 * @param remote the control block that the other endpoint polls
 * @param mappings the table of addresses at which the peer's exposed memory is mapped, or 0
 * @param ownWaitFlags the control block in host memory whose wait flags wake this rank's streams,
 *     or 0 if they never wait on one
 * @param peerWaitFlags the same for the other endpoint
 * @param systemScope whether the other endpoint is outside this GPU, so that fences need system
 *     scope
 * @param isOnHost whether the control blocks are in host memory
 */
record FifoEndpoint(
    long local,
    long remote,
    long slots,
    long slotBytes,
    long mappings,
    long ownWaitFlags,
    long peerWaitFlags,
    int peer,
    boolean systemScope,
    boolean isOnHost) {
  static final int BYTES = 1408;

  /** The two kinds of FIFO: for collectives, and for transfers (sends and receives). */
  static final int COLLECTIVES = 0;

  static final int TRANSFERS = 1;

  /**
   * Returns the index of the receiving endpoint for a FIFO kind and peer. The sending endpoint has
   * the next index.
   */
  static int index(int fifoKind, int peer, int size) {
    return 2 * (fifoKind * size + peer);
  }

  void writeTo(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, local);
    to.set(JAVA_LONG, at + 8, remote);
    to.set(JAVA_LONG, at + 16, slots);
    to.set(JAVA_LONG, at + 24, slotBytes);
    to.set(JAVA_LONG, at + 32, mappings);
    to.set(JAVA_LONG, at + 40, ownWaitFlags);
    to.set(JAVA_LONG, at + 48, peerWaitFlags);
    to.set(JAVA_INT, at + 56, peer);
    to.set(JAVA_SHORT, at + 60, (short) (systemScope ? 1 : 0));
    to.set(JAVA_SHORT, at + 62, (short) (isOnHost ? 1 : 0));
  }
}
