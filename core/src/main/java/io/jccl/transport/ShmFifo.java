package io.jccl.transport;

import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.wait.WakeupSignal;

/**
 * One end of a FIFO of slots from a rank to a neighbour, in memory that the sender allocates on
 * first use. The sender claims and publishes; the receiver peeks and releases. Nothing here waits.
 *
 * <p>The memory starts with the count of released slots, which only the receiver writes. Each slot
 * has the count of published slots just before its data, in the same cache line, which only the
 * sender writes. Both are release stores.
 */
public final class ShmFifo {
  /** What {@link #claim} and {@link #peek} return for "not yet". */
  public static final long NOT_YET = -1;

  private static final int SLOTS = 8;
  private static final int FIRST_SLOT = 128;
  private static final int DATA = 16;

  /** All of a rank's links on one lane together take no more than this. */
  private static final long BUDGET_BYTES = 8 << 20;

  private final LocalPeers localPeers;
  private final int peer;
  private final int lane;
  private final WakeupSignal peerBell;
  private final int stride;
  private long base;

  /** The slots that this end has published or released. */
  private long position;

  /** What the sender last saw of the receiver's count. */
  private long released;

  /** {@code peer} is a seat. */
  public ShmFifo(LocalPeers localPeers, int peer, int lane) {
    this.localPeers = localPeers;
    this.peer = peer;
    this.lane = lane;
    peerBell = localPeers.sharedState(peer).wakeup();
    stride = (int) Math.min(64 << 10, Long.highestOneBit(BUDGET_BYTES / SLOTS / localPeers.size()));
  }

  public int slotBytes() {
    return stride - 64;
  }

  /** The address of the next free slot, to be filled. */
  public long claim() {
    if (base == 0) {
      base = localPeers.openChannel(peer, lane, FIRST_SLOT + (long) SLOTS * stride);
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

  /** Whether the receiver has released every slot. */
  public boolean isDrained() {
    released = RawMemory.getAcquire(base);
    return released == position;
  }

  /** The address of the oldest slot that has arrived. */
  public long peek() {
    if (base == 0) {
      base = localPeers.findChannel(peer, lane);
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
    peerBell.ring();
  }
}
