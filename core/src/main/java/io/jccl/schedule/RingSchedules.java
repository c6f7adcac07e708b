package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.Area.INPUT;
import static io.jccl.schedule.BlockRange.Area.OUTPUT;
import static io.jccl.schedule.BlockRange.Area.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.Area;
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
  private final int[] latest;

  RingSchedules(int size, int rank) {
    this.size = size;
    this.rank = rank;
    next = behind(-1);
    previous = behind(1);
    latest = new int[size];
    Arrays.fill(latest, Move.FREE);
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

  private void reduceScatter(Area sums) {
    for (int hop = 1; hop < size; hop++) {
      add(Move.send((hop == 1 ? INPUT : sums).block(behind(hop)), next));
      int block = behind(hop + 1);
      add(Move.reduce(previous, INPUT.block(block), (block == rank ? OUTPUT : sums).block(block)));
    }
  }

  private void allGather(Area own) {
    for (int hop = 0; hop < size - 1; hop++) {
      add(Move.send((hop == 0 ? own : OUTPUT).block(behind(hop)), next));
      add(Move.receive(previous, OUTPUT.block(behind(hop + 1))));
    }
  }

  private void add(Move move) {
    int block = move.range().first();
    latest[block] = builder.add(move.following(latest[block]));
  }

  private int behind(int places) {
    return Math.floorMod(rank - places, size);
  }
}
