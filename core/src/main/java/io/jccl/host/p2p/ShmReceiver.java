package io.jccl.host.p2p;

import io.jccl.host.HostContext;
import io.jccl.host.SegmentCopy;
import io.jccl.memory.HostBuffer;
import io.jccl.os.RawMemory;
import io.jccl.transport.ShmFifo;
import java.lang.foreign.MemorySegment;

/** The receiving end of a {@link ShmTransfer}. */
final class ShmReceiver extends ShmTransfer {
  ShmReceiver(HostContext context, int peer, int tag) {
    super(context, peer, tag, false);
  }

  @Override
  PollResult advance(HostBuffer buffer) {
    long slot = fifo.peek();
    if (slot == ShmFifo.NOT_YET) {
      return PollResult.IDLE;
    }
    if (!headerDone) {
      long count = RawMemory.get(slot + COUNT);
      verify(buffer, RawMemory.get(slot + SIGNATURE), count < 0 ? ~count : count);
      if (count < 0) {
        return readZeroCopy(buffer, slot);
      }
    }
    int piece = pieceBytes(buffer);
    SegmentCopy.copy(RawMemory.ALL_MEMORY, slot + headerBytes(), buffer.memory(), doneBytes, piece);
    fifo.release();
    return recordPiece(buffer, piece);
  }

  private PollResult readZeroCopy(HostBuffer buffer, long slot) {
    MemorySegment mapped = localPeers.map(peerLocalRank, RawMemory.get(slot + HANDLE));
    if (mapped == null) {
      return PollResult.IDLE;
    }
    long piece = Math.min(buffer.bytes() - doneBytes, SegmentCopy.MAX_BYTES_PER_POLL);
    SegmentCopy.copy(
        mapped, RawMemory.get(slot + OFFSET) + doneBytes, buffer.memory(), doneBytes, piece);
    doneBytes += piece;
    if (doneBytes < buffer.bytes()) {
      return PollResult.MOVED;
    }
    failureDetector.checkBufferOwners();
    fifo.release();
    return PollResult.DONE;
  }
}
