package io.jccl.host.direct;

import io.jccl.peers.LocalPeers;

/**
 * Holds two staging buffers for each pair of local ranks, one in the workspace of each. In a round
 * that uses them, each rank of a pair writes one and then reads the other. In the next such round
 * the two swap buffers.
 *
 * <p>A rank thus writes where it has just read. The read has moved those cache lines to its core,
 * so the write need not fetch them from the peer's, and each line crosses between the cores once
 * and not twice. The swap needs no acknowledgement, because the peer finished writing before it
 * posted its header, and will not read before this rank posts the next.
 */
final class PairBuffers {
  /** Keeps the starts of a rank's buffers in different sets of the cache. */
  private static final int PADDING = 5 * 64;

  // For each peer, the buffer in this rank's workspace and the one in the peer's.
  private final long[] inOwn;
  private final long[] inPeers;
  private boolean isSwapped;

  /** Lays out the buffers from byte {@code offset} of each workspace. */
  PairBuffers(LocalPeers localPeers, long offset) {
    int self = localPeers.localRank();
    inOwn = new long[localPeers.size()];
    inPeers = new long[localPeers.size()];
    for (int peer = 0; peer < inOwn.length; peer++) {
      inOwn[peer] = address(localPeers, offset, self, peer);
      inPeers[peer] = address(localPeers, offset, peer, self);
    }
  }

  private static long address(LocalPeers localPeers, long offset, int owner, int peer) {
    int index = peer < owner ? peer : peer - 1;
    return localPeers.sharedState(owner).workspace() + offset + index * stride(localPeers.size());
  }

  /** Returns how much of each rank's workspace the buffers take. */
  static long workspaceBytes(int size) {
    return (size - 1) * stride(size);
  }

  /** Returns the size of a buffer when a rank has different data for each peer. */
  static long shareBytes(int size) {
    return RoundBuffers.stagingBytes(size) / size & -64;
  }

  /** Two ranks also pass each other all of their data in these buffers. */
  private static long stride(int size) {
    return (size == 2 ? RoundBuffers.stagingBytes(size) : shareBytes(size)) + PADDING;
  }

  /** Begins a round that uses the buffers. All ranks must call this in the same rounds. */
  void swap() {
    isSwapped = !isSwapped;
  }

  /** Returns the address at which this rank writes for a peer. */
  long to(int peer) {
    return isSwapped ? inPeers[peer] : inOwn[peer];
  }

  /** Returns the address at which this rank reads what a peer wrote for it. */
  long from(int peer) {
    return isSwapped ? inOwn[peer] : inPeers[peer];
  }
}
