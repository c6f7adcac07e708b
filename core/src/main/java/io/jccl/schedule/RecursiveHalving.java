package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.Area.INPUT;
import static io.jccl.schedule.BlockRange.Area.OUTPUT;
import static io.jccl.schedule.BlockRange.Area.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.Area;

/**
 * Builds the schedules of recursive halving and doubling. In each round of a reduce-scatter, a rank
 * sends away half of the blocks that it is still summing. An all-gather runs those rounds in
 * reverse. For any rank count, this sends as few bytes as a ring, in the rounds of a {@link
 * Butterfly}.
 */
final class RecursiveHalving {
  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final Butterfly rounds;
  private final int size;
  private final int rank;

  RecursiveHalving(int size, int rank) {
    this.rounds = new Butterfly(size, rank);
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

  private void reduceScatter(Area sums) {
    Area soFar = INPUT;
    for (int distance = rounds.widest(); distance > 0; distance /= 2) {
      int above = rounds.above(distance);
      builder.add(Move.send(share(soFar, above, distance), above));
      BlockRange kept = share(distance == 1 ? OUTPUT : sums, rank, distance);
      builder.add(Move.reduce(rounds.below(distance), share(soFar, rank, distance), kept));
      int untouched = distance - kept.count();
      if (untouched > 0) {
        int first = (kept.first() + kept.count()) % size;
        builder.add(Move.copy(INPUT.blocks(first, untouched), sums.blocks(first, untouched)));
      }
      builder.endStep();
      soFar = sums;
    }
  }

  private void allGather(Area own) {
    for (int distance = 1; distance < size; distance *= 2) {
      int above = rounds.above(distance);
      BlockRange known = share(distance == 1 ? own : OUTPUT, rank, distance);
      builder.add(Move.send(known, rounds.below(distance)));
      builder.add(Move.receive(above, share(OUTPUT, above, distance)));
      builder.endStep();
    }
  }

  /**
   * Returns the blocks that a rank sums in one round of a reduce-scatter, or sends in one round of
   * an all-gather.
   */
  private BlockRange share(Area area, int member, int distance) {
    return area.blocks(rounds.firstOfGroup(member, distance), Math.min(distance, size - distance));
  }
}
