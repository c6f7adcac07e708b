package io.jccl.cuda.launch;

import static java.util.Objects.requireNonNull;

import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.TransferArgs;
import io.jccl.cuda.plan.GridSizer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Groups the transfers of one launch into chains, and divides the launch's thread blocks among
 * them. A chain has the transfers of one endpoint, which run in order. Different chains run
 * concurrently.
 */
final class TransferChains {
  /** A further block pays for its synchronisation once each thread has this many packets. */
  private static final int PREFERRED_PACKETS = 2;

  /** The transfers of one endpoint. Instances are reused. */
  static final class TransferChain {
    final List<TransferArgs> transfers = new ArrayList<>();
    int blocks;

    /** How many blocks the chain could keep busy. */
    long wantedBlocks;

    TransferArgs first() {
      return transfers.get(0);
    }

    TransferArgs last() {
      return transfers.get(transfers.size() - 1);
    }
  }

  private final GridSizer grid;
  private final @Nullable TransferChain[] byEndpoint;
  private final boolean[] usedQueues;
  private final @Nullable TransferChain[] byTurn;
  private final BitSet turns;
  private final List<TransferChain> chains = new ArrayList<>();
  private int transferCount;
  private int lowLatencyCount;

  TransferChains(GridSizer grid) {
    this.grid = grid;
    byEndpoint = new TransferChain[4 * grid.ranks()];
    usedQueues = new boolean[1 + 2 * grid.ranks()];
    byTurn = new TransferChain[2 * grid.ranks()];
    turns = new BitSet(byTurn.length);
  }

  void add(TransferArgs transfer) {
    TransferChain chain = byEndpoint[transfer.endpoint];
    if (chain == null) {
      chain = new TransferChain();
      byEndpoint[transfer.endpoint] = chain;
    }
    if (chain.transfers.isEmpty()) {
      chains.add(chain);
      usedQueues[transfer.call.queue] = true;
    }
    chain.transfers.add(transfer);
    transferCount++;
    lowLatencyCount += transfer.isLowLatency() ? 1 : 0;
  }

  int size() {
    return chains.size();
  }

  TransferChain get(int index) {
    return chains.get(index);
  }

  int transferCount() {
    return transferCount;
  }

  boolean isAllLowLatency() {
    return lowLatencyCount == transferCount;
  }

  boolean usesQueue(int queue) {
    return usedQueues[queue];
  }

  /**
   * Orders a rank's chains by the distance from sender to receiver, which both ends agree on. A GPU
   * starts blocks in order, and may not hold them all at once. In the user's order, those that have
   * started could all be waiting for blocks of peers that cannot start.
   */
  void orderByDistance(int rank) {
    for (int i = 0; i < chains.size(); i++) {
      TransferArgs first = chains.get(i).first();
      int distance =
          Math.floorMod(first.sends() ? first.peer - rank : rank - first.peer, grid.ranks());
      int turn = 2 * distance + (first.sends() ? 0 : 1);
      byTurn[turn] = chains.get(i);
      turns.set(turn);
    }
    chains.clear();
    for (int turn = turns.nextSetBit(0); turn >= 0; turn = turns.nextSetBit(turn + 1)) {
      chains.add(requireNonNull(byTurn[turn]));
    }
    turns.clear();
  }

  /** Returns how many blocks the chains could keep busy, besides one for each. */
  long countWantedExtraBlocks() {
    long extra = 0;
    for (int i = 0; i < chains.size(); i++) {
      TransferChain chain = chains.get(i);
      chain.wantedBlocks = 1;
      boolean exposes = false;
      for (int t = 0; t < chain.transfers.size(); t++) {
        TransferArgs transfer = chain.transfers.get(t);

        chain.wantedBlocks =
            Math.max(
                chain.wantedBlocks,
                transfer.isLowLatency()
                    ? Math.ceilDiv(
                        transfer.call.bytes,
                        KernelLimits.PACKET_DATA_BYTES * grid.threads() * PREFERRED_PACKETS)
                    : grid.blocksFor(transfer.end - transfer.begin, Integer.MAX_VALUE));
        exposes |= transfer.handle != BufferHandle.NONE;
      }
      chain.wantedBlocks = exposes ? 1 : chain.wantedBlocks;
      extra += chain.wantedBlocks - 1;
    }
    return extra;
  }

  /**
   * Gives each chain one block, and a share of the others that are available, in proportion to what
   * it wants. Returns the number of blocks.
   */
  int assignBlocks(long wantedExtra, int available) {
    long extra = Math.clamp(available - chains.size(), 0, wantedExtra);
    long wantedSoFar = 0;
    long given = 0;
    for (int i = 0; i < chains.size(); i++) {
      TransferChain chain = chains.get(i);
      wantedSoFar += chain.wantedBlocks - 1;
      long share = extra == 0 ? 0 : extra * wantedSoFar / wantedExtra - given;
      chain.blocks = 1 + (int) share;
      given += share;
    }
    return chains.size() + (int) given;
  }

  void clear() {
    for (int i = 0; i < chains.size(); i++) {
      usedQueues[chains.get(i).first().call.queue] = false;
      chains.get(i).transfers.clear();
    }
    chains.clear();
    transferCount = 0;
    lowLatencyCount = 0;
  }
}
