package io.jccl.transport;

import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.wait.WakeupSignal;

/**
 * One end of a FIFO of slots from a rank to a local peer, in shared memory that the sender
 * allocates on first use. The sender claims and publishes slots; the receiver peeks at and releases
 * them. No method blocks.
 *
 * <p>The memory starts with the count of released slots, which only the receiver writes. Each slot
 * has the count of published slots just before its data, in the same cache line, which only the
 * sender writes. Both counts are written with release stores.
 */
public final class ShmFifo {
  /** The result of {@link #claim} and {@link #peek} if no slot is available yet. */
  public static final long NOT_YET = -1;

  private static final int SLOTS = 8;
  private static final int FIRST_SLOT = 128;
  private static final int DATA = 16;

  /** The maximum total size of a rank's FIFOs with one tag. */
  private static final long BUDGET_BYTES = 8 << 20;

  private final LocalPeers localPeers;
  private final int peer;
  private final int tag;
  private final WakeupSignal peerWakeup;
  private final int stride;
  private long base;

  /** The number of slots that this end has published or released. */
  private long position;

  /** The sender's cached copy of the receiver's count of released slots. */
  private long released;

  /** Creates one end of a FIFO. {@code peer} is a local rank. */
  public ShmFifo(LocalPeers localPeers, int peer, int tag) {
    this.localPeers = localPeers;
    this.peer = peer;
    this.tag = tag;
    peerWakeup = localPeers.sharedState(peer).wakeup();
    stride = (int) Math.min(64 << 10, Long.highestOneBit(BUDGET_BYTES / SLOTS / localPeers.size()));
  }

  public int slotBytes() {
    return stride - 64;
  }

  /** Returns the address of the next free slot's data, or {@link #NOT_YET}. */
  public long claim() {
    if (base == 0) {
      base = localPeers.allocateFifo(peer, tag, FIRST_SLOT + (long) SLOTS * stride);
    }
    if (position - released == SLOTS) {
      released = RawMemory.getAcquire(base);
    }
    return position - released == SLOTS ? NOT_YET : slot() + DATA;
  }

  public void publish() {
    long flag = slot();
    RawMemory.setRelease(flag, ++position);
    wakePeer();
  }

  /** Returns whether the receiver has released every slot. */
  public boolean isDrained() {
    released = RawMemory.getAcquire(base);
    return released == position;
  }

  /** Returns the address of the oldest published slot's data, or {@link #NOT_YET}. */
  public long peek() {
    if (base == 0) {
      base = localPeers.findFifo(peer, tag);
    }
    return base != 0 && RawMemory.getAcquire(slot()) == position + 1 ? slot() + DATA : NOT_YET;
  }

  public void release() {
    RawMemory.setRelease(base, ++position);
    wakePeer();
  }

  private long slot() {
    return base + FIRST_SLOT + (position & (SLOTS - 1)) * stride;
  }

  private void wakePeer() {
    WakeupSignal.fence();
    peerWakeup.signal();
  }
}
