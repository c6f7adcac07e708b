package io.jccl.transport;

import static io.jccl.os.RawMemory.ALL_MEMORY;

import io.jccl.memory.HostBuffer;
import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import java.lang.foreign.MemorySegment;

/**
 * A link to a local peer, over one {@link ShmFifo} in each direction. Each slot starts with the
 * length of its data.
 */
final class ShmLink extends Link {
  private static final int DATA = Long.BYTES;

  private final ShmFifo out;
  private final ShmFifo in;
  private int filled;
  private int consumed;

  ShmLink(LocalPeers localPeers, int peerLocalRank, int tag) {
    out = new ShmFifo(localPeers, peerLocalRank, tag);
    in = new ShmFifo(localPeers, peerLocalRank, tag);
  }

  @Override
  public int write(HostBuffer from, long offset, int bytes) {
    long slot = out.claim();
    if (slot == ShmFifo.NOT_YET) {
      return 0;
    }
    int room = out.slotBytes() - DATA - filled;
    int piece = Math.min(bytes, room);
    MemorySegment.copy(from.memory(), offset, ALL_MEMORY, slot + DATA + filled, piece);
    filled += piece;
    if (piece == room) {
      flush();
    }
    return piece;
  }

  @Override
  public boolean flush() {
    if (filled > 0) {
      RawMemory.set(out.claim(), filled);
      out.publish();
      filled = 0;
    }
    return true;
  }

  @Override
  public int read(HostBuffer into, long offset, int bytes) {
    long slot = in.peek();
    if (slot == ShmFifo.NOT_YET) {
      return 0;
    }
    int left = (int) RawMemory.get(slot) - consumed;
    int piece = Math.min(bytes, left);
    MemorySegment.copy(ALL_MEMORY, slot + DATA + consumed, into.memory(), offset, piece);
    consumed += piece;
    if (piece == left) {
      in.release();
      consumed = 0;
    }
    return piece;
  }
}
