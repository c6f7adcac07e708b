package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.BufferArea;

/**
 * Builds the schedules of recursive halving and doubling. In each round of a reduce-scatter, a rank
 * sends away half of the blocks that it is still summing. An all-gather runs those rounds in
 * reverse. For any rank count, this sends as few bytes as a ring, in the rounds of a {@link
 * Butterfly}.
 *
 * <p>Messages may be limited to k blocks. An all-gather then doubles until a rank has k blocks, and
 * passes groups of k blocks around a ring of ranks that are k apart. For n ranks, that takes log k
 * + n/k - 1 rounds. A round's <i>offset</i> is the number of blocks that a rank of an all-gather
 * has before it.
 */
public final class RecursiveHalving {
  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final Butterfly butterfly;
  private final int size;
  private final int rank;
  private final int maxDistance;

  private RecursiveHalving(int size, int rank, int maxMessageBlocks) {
    this.butterfly = new Butterfly(size, rank);
    this.size = size;
    this.rank = rank;
    maxDistance = Math.min(butterfly.maxDistance(), Integer.highestOneBit(maxMessageBlocks));
  }

  /**
   * Builds one rank's steps, for at least two ranks.
   *
   * @param maxMessageBlocks the most blocks of a message: at least 2, unless there are two ranks
   */
  public static Schedule schedule(CallKind kind, int size, int rank, int maxMessageBlocks) {
    return new RecursiveHalving(size, rank, maxMessageBlocks).build(kind);
  }

  private Schedule build(CallKind kind) {
    switch (kind) {
      case REDUCE_SCATTER -> reduceScatter(SCRATCH);
      case ALL_GATHER -> {
        builder.add(Move.copy(INPUT.block(rank), OUTPUT.block(rank)));
        allGather(INPUT);
      }
      default -> {
        reduceScatter(OUTPUT);
        allGather(OUTPUT);
      }
    }
    return builder.build(size);
  }

  private void reduceScatter(BufferArea sums) {
    BufferArea partialSums = INPUT;
    int offset = (size - 1) / maxDistance * maxDistance;
    while (offset > 0) {
      int distance = distanceAt(offset);
      builder.add(Move.send(farBlocks(partialSums, offset), above(distance)));
      BlockRange own = nearBlocks(distance == maxDistance ? INPUT : sums, offset);
      BlockRange kept = nearBlocks(offset == 1 ? OUTPUT : sums, offset);
      builder.add(Move.reduce(below(distance), own, kept));
      int untouched = distance - kept.count();
      if (untouched > 0) {
        int first = (kept.first() + kept.count()) % size;
        builder.add(Move.copy(INPUT.blocks(first, untouched), sums.blocks(first, untouched)));
      }
      builder.endStep();
      partialSums = sums;
      offset = offset > maxDistance ? offset - maxDistance : offset / 2;
    }
  }

  private void allGather(BufferArea own) {
    for (int offset = 1; offset < size; offset += distanceAt(offset)) {
      int distance = distanceAt(offset);
      builder.add(Move.send(nearBlocks(offset == 1 ? own : OUTPUT, offset), below(distance)));
      builder.add(Move.receive(above(distance), farBlocks(OUTPUT, offset)));
      builder.endStep();
    }
  }

  private int distanceAt(int offset) {
    return Math.min(offset, maxDistance);
  }

  private int above(int distance) {
    return distance < maxDistance ? butterfly.above(distance) : (rank + distance) % size;
  }

  private int below(int distance) {
    return distance < maxDistance ? butterfly.below(distance) : (rank + size - distance) % size;
  }

  /** Returns the blocks that a round of a reduce-scatter sums, or that of an all-gather sends. */
  private BlockRange nearBlocks(BufferArea area, int offset) {
    return blocksOf(area, (rank + offset - distanceAt(offset)) % size, offset);
  }

  /** Returns the blocks that a round of a reduce-scatter sends, or that of an all-gather gets. */
  private BlockRange farBlocks(BufferArea area, int offset) {
    return blocksOf(area, offset < maxDistance ? above(offset) : (rank + offset) % size, offset);
  }

  private BlockRange blocksOf(BufferArea area, int member, int offset) {
    int distance = distanceAt(offset);
    return area.blocks(butterfly.firstOfGroup(member, distance), Math.min(distance, size - offset));
  }
}
