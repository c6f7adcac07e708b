package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;

import java.util.ArrayList;
import java.util.List;

/** Builds the all-to-all schedules: pairwise exchange and Bruck's algorithm. */
final class AllToAllSchedules {
  private AllToAllSchedules() {}

  /**
   * Sends each block straight to its rank. Ranks begin with different peers, to spread the load.
   */
  static Schedule pairwise(int size, int rank) {
    ScheduleBuilder builder = new ScheduleBuilder();
    for (int distance = 1; distance < size; distance++) {
      int to = (rank + distance) % size;
      int from = Math.floorMod(rank - distance, size);
      builder.add(Move.send(INPUT.block(to), to));
      builder.add(Move.receive(from, OUTPUT.block(from)));
    }
    builder.add(Move.copy(INPUT.block(rank), OUTPUT.block(rank)));
    return builder.build(size);
  }

  /**
   * Builds Bruck's algorithm. A block that has to travel {@code d} ranks down makes one hop for
   * each set bit of {@code d}. On every rank it is stored {@code d} blocks after that rank's own
   * block, which at its destination is its final position. The blocks of a round are packed into
   * one message.
   */
  static Schedule bruck(int size, int rank) {
    ScheduleBuilder builder = new ScheduleBuilder();
    for (int offset = 0; offset < size; offset++) {
      BlockRange source = INPUT.block(Math.floorMod(rank - offset, size));
      builder.add(Move.copy(source, OUTPUT.block((rank + offset) % size)));
    }
    builder.endStep();
    for (int distance = 1; distance < size; distance *= 2) {
      List<BlockRange> runs = new ArrayList<>();
      for (int offset = distance; offset < size; offset += 2 * distance) {
        runs.add(OUTPUT.blocks((rank + offset) % size, Math.min(distance, size - offset)));
      }
      addRound(builder, runs, Math.floorMod(rank - distance, size), (rank + distance) % size);
    }
    return builder.build(size);
  }

  /**
   * Adds one round. At most half of the blocks take part, so both messages fit in the scratch area.
   */
  private static void addRound(ScheduleBuilder builder, List<BlockRange> runs, int to, int from) {
    int packed = 0;
    for (BlockRange run : runs) {
      builder.add(Move.copy(run, SCRATCH.blocks(packed, run.count())));
      packed += run.count();
    }
    builder.endStep();
    builder.add(Move.send(SCRATCH.blocks(0, packed), to));
    builder.add(Move.receive(from, SCRATCH.blocks(packed, packed)));
    builder.endStep();
    for (BlockRange run : runs) {
      builder.add(Move.copy(SCRATCH.blocks(packed, run.count()), run));
      packed += run.count();
    }
    builder.endStep();
  }
}
