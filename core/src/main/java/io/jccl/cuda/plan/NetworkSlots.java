package io.jccl.cuda.plan;

import io.jccl.peers.RankLayout;
import io.jccl.program.Program;

/**
 * The sizes of the FIFO slots between ranks of different machines. Both ranks of a pair get the
 * same answer. The fewer peers of a kind a rank can have, the longer their slots are.
 */
public record NetworkSlots(int ranks, int machines) {
  /** What both directions take, if a rank uses all peers of one kind. */
  private static final long BUDGET_BYTES = 256 << 20;

  private static final int MAX_SLOT_BYTES = 2 << 20;
  private static final int MIN_SLOT_BYTES = 64 << 10;

  public NetworkSlots(RankLayout layout) {
    this(layout.size(), layout.machines());
  }

  /** Returns the size of a slot for the peers of a ring, a tree, or a logarithmic exchange. */
  public int neighborBytes() {
    return among(
        Math.min(machines - 1, 2 * (Integer.SIZE - Integer.numberOfLeadingZeros(machines))));
  }

  /** Returns the size of a slot for any peer with the same local rank. */
  public int railBytes() {
    return among(machines - 1);
  }

  /**
   * Returns the size of a slot for any peer. Only transfers use many of these, so they get half.
   */
  public int anyPeerBytes() {
    return among(2 * (ranks - 1));
  }

  private static int among(int peers) {
    long share = BUDGET_BYTES / (2L * Program.SLOTS * Math.max(1, peers));
    return Math.clamp(Long.highestOneBit(share), MIN_SLOT_BYTES, MAX_SLOT_BYTES);
  }
}
