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
  private static final long MIN_ZERO_COPY_BYTES = 16 << 10;

  private final int exposureSlot;
  private final boolean allowsZeroCopy;
  private boolean exposed;

  ShmSender(HostContext context, int peer, int tag) {
    super(context, peer, tag, true);
    exposureSlot = LocalPeers.exposureSlot(peerLocalRank, tag);
    allowsZeroCopy = context.allowsZeroCopy();
  }

  @Override
  PollResult advance(HostBuffer buffer) {
    if (exposed) {
      return fifo.isDrained() ? releaseBuffer() : PollResult.IDLE;
    }
    long slot = fifo.claim();
    if (slot == ShmFifo.NOT_YET) {
      return PollResult.IDLE;
    }
    if (!headerDone) {
      long handle =
          allowsZeroCopy && buffer.bytes() >= MIN_ZERO_COPY_BYTES
              ? localPeers.expose(buffer, exposureSlot)
              : NO_HANDLE;
      exposed = handle != NO_HANDLE;
      RawMemory.set(slot + SIGNATURE, signature());
      RawMemory.set(slot + COUNT, exposed ? ~buffer.count() : buffer.count());
      if (exposed) {
        RawMemory.set(slot + HANDLE, handle);
        RawMemory.set(slot + OFFSET, localPeers.offsetOf(buffer));
        fifo.publish();
        return PollResult.MOVED;
      }
    }
    int piece = pieceBytes(buffer);
    SegmentCopy.copy(buffer.memory(), doneBytes, RawMemory.ALL_MEMORY, slot + headerBytes(), piece);
    fifo.publish();
    return recordPiece(buffer, piece);
  }

  private PollResult releaseBuffer() {
    exposed = false;
    localPeers.release(exposureSlot);
    return PollResult.DONE;
  }
}
