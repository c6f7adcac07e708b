package io.jccl.transport;

import io.jccl.control.Neighbours;
import io.jccl.os.Words;
import io.jccl.wait.Bell;

/**
 * One end of a link through memory that the sender allocates.
 *
 * <p>The memory starts with the count of released slots, which only the receiver writes. Each slot
 * has the count of published slots just before its data, in the same cache line, which only the
 * sender writes. Both are release stores.
 */
public final class MemoryLink implements Link {
  private static final int SLOTS = 8;
  private static final int FIRST_SLOT = 128;
  private static final int DATA = 16;

  /** All of a rank's links on one lane together take no more than this. */
  private static final long BUDGET_BYTES = 8 << 20;

  private final Neighbours neighbours;
  private final int peer;
  private final int lane;
  private final Bell peerBell;
  private final int stride;
  private long base;

  /** The slots that this end has published or released. */
  private long position;

  /** What the sender last saw of the receiver's count. */
  private long released;

  public MemoryLink(Neighbours neighbours, int peer, int lane) {
    this.neighbours = neighbours;
    this.peer = peer;
    this.lane = lane;
    peerBell = neighbours.board(peer).bell();
    stride = (int) Math.min(64 << 10, Long.highestOneBit(BUDGET_BYTES / SLOTS / neighbours.size()));
  }

  @Override
  public int slotBytes() {
    return stride - 64;
  }

  @Override
  public long claim() {
    if (base == 0) {
      base = neighbours.openChannel(peer, lane, FIRST_SLOT + (long) SLOTS * stride);
    }
    if (position - released == SLOTS) {
      released = Words.getAcquire(base);
    }
    return position - released == SLOTS ? NOT_YET : slot() + DATA;
  }

  @Override
  public void publish(int bytes) {
    long flag = slot();
    Words.setRelease(flag, ++position);
    wakePeer();
  }

  @Override
  public boolean isDrained() {
    released = Words.getAcquire(base);
    return released == position;
  }

  @Override
  public long peek() {
    if (base == 0) {
      base = neighbours.findChannel(peer, lane);
    }
    return base != 0 && Words.getAcquire(slot()) == position + 1 ? slot() + DATA : NOT_YET;
  }

  @Override
  public void release() {
    Words.setRelease(base, ++position);
    wakePeer();
  }

  private long slot() {
    return base + FIRST_SLOT + (position & (SLOTS - 1)) * stride;
  }

  private void wakePeer() {
    Bell.fence();
    peerBell.ring();
  }
}
