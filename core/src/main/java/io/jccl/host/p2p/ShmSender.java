package io.jccl.host.p2p;

import static io.jccl.peers.LocalPeers.NO_HANDLE;

import io.jccl.host.HostContext;
import io.jccl.host.SegmentCopy;
import io.jccl.memory.HostBuffer;
import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.transport.ShmFifo;

/** The sending end of a {@link ShmTransfer}. */
final class ShmSender extends ShmTransfer {
  /**
   * Below this size, a copy that lets the sender continue is better than zero-copy, which makes it
   * wait for the receiver.
   */
  private static final long LEAST_LOAN_BYTES = 16 << 10;

  private final int hook;
  private final boolean lends;
  private boolean lent;

  ShmSender(HostContext context, int peer, int lane) {
    super(context, peer, lane, true);
    hook = LocalPeers.exposureSlot(seat, lane);
    lends = context.lends();
  }

  @Override
  Progress advance(HostBuffer buffer) {
    if (lent) {
      return fifo.isDrained() ? endLoan() : Progress.IDLE;
    }
    long slot = fifo.claim();
    if (slot == ShmFifo.NOT_YET) {
      return Progress.IDLE;
    }
    if (!headerPassed) {
      long ticket =
          lends && buffer.bytes() >= LEAST_LOAN_BYTES ? localPeers.expose(buffer, hook) : NO_HANDLE;
      lent = ticket != NO_HANDLE;
      RawMemory.set(slot + SIGNATURE, signature());
      RawMemory.set(slot + COUNT, lent ? ~buffer.count() : buffer.count());
      if (lent) {
        RawMemory.set(slot + TICKET, ticket);
        RawMemory.set(slot + OFFSET, localPeers.offsetOf(buffer));
        fifo.publish();
        return Progress.MOVED;
      }
    }
    int piece = pieceBytes(buffer);
    SegmentCopy.copy(buffer.memory(), doneBytes, RawMemory.ALL_MEMORY, slot + headerBytes(), piece);
    fifo.publish();
    return passed(buffer, piece);
  }

  private Progress endLoan() {
    lent = false;
    localPeers.release(hook);
    return Progress.DONE;
  }
}
