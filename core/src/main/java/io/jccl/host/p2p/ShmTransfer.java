package io.jccl.host.p2p;

import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import io.jccl.peers.LocalPeers;
import io.jccl.transport.ShmFifo;

/**
 * A transfer between neighbours. The data follows the header in the first slot, and goes on in
 * further ones. Or the sender lends its buffer: then the count is complemented, a ticket and an
 * offset follow, and the receiver releases the slot when it has read the buffer where it lies.
 */
abstract class ShmTransfer extends Transfer {
  static final int SIGNATURE = 0;
  static final int COUNT = 8;
  static final int TICKET = 16;
  static final int OFFSET = 24;
  private static final int HEADER_BYTES = 16;

  final LocalPeers localPeers;
  final int seat;
  final ShmFifo fifo;

  ShmTransfer(HostContext context, int peer, int lane, boolean sends) {
    super(context, peer, sends);
    localPeers = context.peers().localPeers();
    seat = context.peers().layout().seatOf(peer);
    fifo = new ShmFifo(localPeers, seat, lane);
  }

  /** How many bytes of the slot at hand are header. */
  final int headerBytes() {
    return headerPassed ? 0 : HEADER_BYTES;
  }

  /** How many bytes of the slot at hand are data. */
  final int pieceBytes(HostBuffer buffer) {
    return (int) Math.min(buffer.bytes() - doneBytes, fifo.slotBytes() - headerBytes());
  }

  /** Notes that a piece has passed through a slot. */
  final Progress passed(HostBuffer buffer, int piece) {
    headerPassed = true;
    doneBytes += piece;
    return doneBytes == buffer.bytes() ? Progress.DONE : Progress.MOVED;
  }
}
