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
 */
final class RecursiveHalving {
  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final Butterfly butterfly;
  private final int size;
  private final int rank;

  RecursiveHalving(int size, int rank) {
    this.butterfly = new Butterfly(size, rank);
    this.size = size;
    this.rank = rank;
  }

  Schedule schedule(CallKind kind) {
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
    for (int distance = butterfly.maxDistance(); distance > 0; distance /= 2) {
      int above = butterfly.above(distance);
      builder.add(Move.send(blocksOf(partialSums, above, distance), above));
      BlockRange kept = blocksOf(distance == 1 ? OUTPUT : sums, rank, distance);
      builder.add(
          Move.reduce(butterfly.below(distance), blocksOf(partialSums, rank, distance), kept));
      int untouched = distance - kept.count();
      if (untouched > 0) {
        int first = (kept.first() + kept.count()) % size;
        builder.add(Move.copy(INPUT.blocks(first, untouched), sums.blocks(first, untouched)));
      }
      builder.endStep();
      partialSums = sums;
    }
  }

  private void allGather(BufferArea own) {
    for (int distance = 1; distance < size; distance *= 2) {
      int above = butterfly.above(distance);
      BlockRange known = blocksOf(distance == 1 ? own : OUTPUT, rank, distance);
      builder.add(Move.send(known, butterfly.below(distance)));
      builder.add(Move.receive(above, blocksOf(OUTPUT, above, distance)));
      builder.endStep();
    }
  }

  /**
   * Returns the blocks that a rank sums in one round of a reduce-scatter, or sends in one round of
   * an all-gather.
   */
  private BlockRange blocksOf(BufferArea area, int member, int distance) {
    return area.blocks(
        butterfly.firstOfGroup(member, distance), Math.min(distance, size - distance));
  }
}
