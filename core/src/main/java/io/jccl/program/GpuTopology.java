package io.jccl.program;

import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The ranks and links that a communicator's programs run on. It is the same for all ranks.
 *
 * @param rings for each channel, all ranks in the order of its ring
 * @param lines for each tree along the links of one machine, its ranks in order; none if any two
 *     ranks may be neighbors. At most two lines have the same two ranks side by side.
 * @param local the slowest links within a machine
 * @param network the slowest links between machines; the same as {@code local} on one machine
 * @param threadBlocks the most thread blocks of a kernel
 */
public record GpuTopology(
    RankLayout layout,
    List<List<Integer>> rings,
    List<List<Integer>> lines,
    LinkModel local,
    LinkModel network,
    SlotSizes slots,
    int threadBlocks) {
  /**
   * The longest messages that FIFOs take, in bytes.
   *
   * @param neighbor to a rank of the same rail that is a power of two away
   * @param rail to any rank of the same rail
   * @param packetData what the packets of one slot carry
   * @param packetSlots how many of those a call may use
   */
  public record SlotSizes(
      long local, long neighbor, long rail, long anyPeer, int packetData, int packetSlots) {}

  boolean spansMachines() {
    return layout.machines() > 1;
  }

  /** Returns how many rings have the same rank after another, at most. */
  int ringsPerLink() {
    Map<Long, Integer> counts = new HashMap<>();
    for (List<Integer> ring : rings) {
      for (int i = 0; i < ring.size(); i++) {
        counts.merge((long) ring.get(i) << 32 | ring.get((i + 1) % ring.size()), 1, Integer::sum);
      }
    }
    return Collections.max(counts.values());
  }

  /**
   * Returns the longest message between two ranks. Between machines, that holds for transfers too.
   */
  public long slotBytes(int rank, int peer) {
    if (layout.areLocalPeers(rank, peer)) {
      return slots.local;
    } else if (layout.localRankOf(rank) != layout.localRankOf(peer)) {
      return slots.anyPeer;
    }
    int distance = Math.abs(layout.machineOf(rank) - layout.machineOf(peer));
    boolean isNeighbor =
        Integer.bitCount(distance) == 1 || Integer.bitCount(layout.machines() - distance) == 1;
    return isNeighbor ? slots.neighbor : slots.rail;
  }

  /** Returns the longest message between any two ranks. */
  long anySlotBytes() {
    return spansMachines() ? Math.min(slots.local, slots.anyPeer) : slots.local;
  }
}
