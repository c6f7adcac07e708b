package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.BufferArea;
import java.util.Arrays;

/**
 * Builds the ring schedules. Every block travels around the ranks in ascending order, and is
 * relayed while it is still arriving. No algorithm sends fewer bytes, but a trip around the ring
 * takes one hop per rank. Block {@code b} is summed from rank {@code b + 1} onwards, and is
 * complete on rank {@code b}.
 */
final class RingSchedules {
  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final int size;
  private final int rank;
  private final int next;
  private final int previous;

  /** For each block, the last move that used it, which the next such move has to follow. */
  private final int[] lastMove;

  RingSchedules(int size, int rank) {
    this.size = size;
    this.rank = rank;
    next = rankBefore(-1);
    previous = rankBefore(1);
    lastMove = new int[size];
    Arrays.fill(lastMove, Move.NO_DEPENDENCY);
  }

  Schedule schedule(CallKind kind) {
    switch (kind) {
      case REDUCE_SCATTER -> reduceScatter(SCRATCH);
      case ALL_GATHER -> {
        allGather(INPUT);
        builder.add(Move.copy(INPUT.block(rank), OUTPUT.block(rank)));
      }
      default -> {
        reduceScatter(OUTPUT);
        allGather(OUTPUT);
      }
    }
    return builder.build(size);
  }

  private void reduceScatter(BufferArea sums) {
    for (int hop = 1; hop < size; hop++) {
      add(Move.send((hop == 1 ? INPUT : sums).block(rankBefore(hop)), next));
      int block = rankBefore(hop + 1);
      add(Move.reduce(previous, INPUT.block(block), (block == rank ? OUTPUT : sums).block(block)));
    }
  }

  private void allGather(BufferArea own) {
    for (int hop = 0; hop < size - 1; hop++) {
      add(Move.send((hop == 0 ? own : OUTPUT).block(rankBefore(hop)), next));
      add(Move.receive(previous, OUTPUT.block(rankBefore(hop + 1))));
    }
  }

  private void add(Move move) {
    int block = move.range().first();
    lastMove[block] = builder.add(move.following(lastMove[block]));
  }

  private int rankBefore(int hops) {
    return Math.floorMod(rank - hops, size);
  }
}
