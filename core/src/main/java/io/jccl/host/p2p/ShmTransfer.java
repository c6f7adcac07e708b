package io.jccl.host.p2p;

import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import io.jccl.peers.LocalPeers;
import io.jccl.transport.ShmFifo;

/**
 * One end of a transfer between local peers, through a FIFO in shared memory. The data follows the
 * header in the first slot, and continues in further slots.
 *
 * <p>For zero-copy, the sender exposes its buffer instead. The header then has the complement of
 * the count, followed by a handle and an offset, and the receiver releases the slot once it has
 * read the buffer in place.
 */
abstract class ShmTransfer extends Transfer {
  static final int SIGNATURE = 0;
  static final int COUNT = 8;
  static final int HANDLE = 16;
  static final int OFFSET = 24;
  private static final int HEADER_BYTES = 16;

  final LocalPeers localPeers;
  final int peerLocalRank;
  final ShmFifo fifo;

  ShmTransfer(HostContext context, int peer, int tag, boolean sends) {
    super(context, peer, sends);
    localPeers = context.peers().localPeers();
    peerLocalRank = context.peers().layout().localRankOf(peer);
    fifo = new ShmFifo(localPeers, peerLocalRank, tag);
  }

  /** Returns the number of header bytes in the current slot. */
  final int headerBytes() {
    return headerDone ? 0 : HEADER_BYTES;
  }

  /** Returns the number of data bytes in the current slot. */
  final int pieceBytes(HostBuffer buffer) {
    return (int) Math.min(buffer.bytes() - doneBytes, fifo.slotBytes() - headerBytes());
  }

  /** Records that {@code piece} bytes have passed through a slot. */
  final PollResult recordPiece(HostBuffer buffer, int piece) {
    headerDone = true;
    doneBytes += piece;
    return doneBytes == buffer.bytes() ? PollResult.DONE : PollResult.MOVED;
  }
}
