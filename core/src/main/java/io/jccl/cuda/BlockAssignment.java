package io.jccl.cuda;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/**
 * Groups the work items of one launch into chains, and divides the launch's thread blocks among the
 * chains. The items of a chain run in order, and different chains run concurrently.
 */
final class BlockAssignment {
  private final GridSizer gridSizer;

  /** The first item of each chain. The kernel's array has these first, and then all other items. */
  private final List<KernelWork> chainHeads = new ArrayList<>();

  private final List<KernelWork> successors = new ArrayList<>();
  private final List<KernelWork> chainTails = new ArrayList<>();

  /** For each chain, its index in {@code chainHeads} plus one, or 0 if the chain is empty. */
  private final int[] headPositions;

  private final long[] maxChunkBytes;

  BlockAssignment(GridSizer gridSizer) {
    this.gridSizer = gridSizer;
    headPositions = new int[4 * gridSizer.ranks()];
    maxChunkBytes = new long[headPositions.length];
  }

  void add(KernelWork work) {
    work.next = 0;
    if (headPositions[work.chain] == 0) {
      chainHeads.add(work);
      chainTails.add(work);
      headPositions[work.chain] = chainHeads.size();
      maxChunkBytes[work.chain] = 0;
    } else {
      successors.add(work);
      chainTails.set(headPositions[work.chain] - 1, work).next = successors.size();
    }
    if (!work.onlyExposes()) {
      maxChunkBytes[work.chain] =
          Math.max(maxChunkBytes[work.chain], work.chunkLayout.chunkBytes());
    }
  }

  int chainCount() {
    return chainHeads.size();
  }

  int workCount() {
    return chainHeads.size() + successors.size();
  }

  KernelWork lastOf(int chain) {
    return chainTails.get(chain);
  }

  boolean usesQueue(int queueIndex) {
    for (int i = 0; i < chainCount(); i++) {
      if (chainHeads.get(i).queueIndex == queueIndex) {
        return true;
      }
    }
    return false;
  }

  /**
   * Gives each work item its thread blocks, out of the number that is available. Returns the most
   * blocks that any item got.
   */
  int assignBlocks(int maxBlocks) {
    int busyChains = 0;
    for (int i = 0; i < chainCount(); i++) {
      busyChains += maxChunkBytes[chainHeads.get(i).chain] > 0 ? 1 : 0;
    }
    int chainBlocks = 1;
    int totalBlocks = 0;
    for (int i = 0; i < workCount(); i++) {
      KernelWork work = work(i);
      work.threadBlocks =
          gridSizer.chainBlocks(maxChunkBytes[work.chain], Math.max(busyChains, 1), maxBlocks);
      chainBlocks = Math.max(chainBlocks, work.threadBlocks);
      totalBlocks += work.threadBlocks;
    }
    for (int i = 0; i < workCount(); i++) {
      KernelWork work = work(i);
      work.callBlocks = work.queueIndex == 0 && work.peer >= 0 ? totalBlocks : work.threadBlocks;
    }
    return chainBlocks;
  }

  void writeTo(MemorySegment to, long at) {
    for (int i = 0; i < workCount(); i++) {
      KernelWork work = work(i);
      // Until now, next has counted from the first successor.
      work.next += work.next == 0 ? 0 : chainCount() - 1;
      work.writeTo(to, at + (long) i * KernelWork.BYTES);
    }
  }

  private KernelWork work(int index) {
    return index < chainCount() ? chainHeads.get(index) : successors.get(index - chainCount());
  }

  void clear() {
    for (int i = 0; i < chainCount(); i++) {
      headPositions[chainHeads.get(i).chain] = 0;
    }
    chainHeads.clear();
    successors.clear();
    chainTails.clear();
  }
}
