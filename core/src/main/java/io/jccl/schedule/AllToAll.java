package io.jccl.schedule;

import static io.jccl.schedule.Chunk.Area.INPUT;
import static io.jccl.schedule.Chunk.Area.OUTPUT;
import static io.jccl.schedule.Chunk.Area.SCRATCH;

import java.util.ArrayList;
import java.util.List;

/** The two ways to give every rank a block of every other's. */
final class AllToAll {
  private AllToAll() {}

  /** Each block goes straight to its rank. Ranks begin with different peers, to spread the load. */
  static Schedule pairwise(int size, int rank) {
    Steps steps = new Steps();
    for (int distance = 1; distance < size; distance++) {
      int to = (rank + distance) % size;
      int from = Math.floorMod(rank - distance, size);
      steps.add(Move.send(INPUT.block(to), to));
      steps.add(Move.receive(from, OUTPUT.block(from)));
    }
    steps.add(Move.copy(INPUT.block(rank), OUTPUT.block(rank)));
    return steps.build(size);
  }

  /**
   * Bruck's algorithm. A block that has to go {@code d} ranks down makes one hop for each bit of
   * {@code d}, and on each rank waits {@code d} blocks after that rank's own, which is where it
   * belongs in the end. The blocks of a round are packed into one message.
   */
  static Schedule bruck(int size, int rank) {
    Steps steps = new Steps();
    for (int way = 0; way < size; way++) {
      Chunk given = INPUT.block(Math.floorMod(rank - way, size));
      steps.add(Move.copy(given, OUTPUT.block((rank + way) % size)));
    }
    steps.endStep();
    for (int distance = 1; distance < size; distance *= 2) {
      List<Chunk> runs = new ArrayList<>();
      for (int way = distance; way < size; way += 2 * distance) {
        runs.add(OUTPUT.blocks((rank + way) % size, Math.min(distance, size - way)));
      }
      hop(steps, runs, Math.floorMod(rank - distance, size), (rank + distance) % size);
    }
    return steps.build(size);
  }

  /** At most half of the blocks take part, so both messages fit in the scratch area. */
  private static void hop(Steps steps, List<Chunk> runs, int to, int from) {
    int packed = 0;
    for (Chunk run : runs) {
      steps.add(Move.copy(run, SCRATCH.blocks(packed, run.count())));
      packed += run.count();
    }
    steps.endStep();
    steps.add(Move.send(SCRATCH.blocks(0, packed), to));
    steps.add(Move.receive(from, SCRATCH.blocks(packed, packed)));
    steps.endStep();
    for (Chunk run : runs) {
      steps.add(Move.copy(SCRATCH.blocks(packed, run.count()), run));
      packed += run.count();
    }
    steps.endStep();
  }
}
