package io.jccl.schedule;

import static io.jccl.schedule.Chunk.Area.INPUT;
import static io.jccl.schedule.Chunk.Area.OUTPUT;
import static io.jccl.schedule.Chunk.Area.SCRATCH;

/**
 * All-reduce by recursive doubling: in each round, pairs swap their whole sums and both add the
 * same two numbers. Ranks beyond the greatest power of two hand their input to a partner first, and
 * get the result from it last.
 */
final class Doubling {
  private Doubling() {}

  static Schedule allReduce(int size, int rank) {
    Steps steps = new Steps();
    Chunk sum = INPUT.block(0);
    Chunk result = OUTPUT.block(0);
    int paired = Integer.highestOneBit(size);
    int partner = rank ^ paired;
    if (rank >= paired) {
      steps.add(Move.send(sum, partner));
      steps.endStep();
      steps.add(Move.receive(partner, result));
      return steps.build(1);
    }
    if (partner < size) {
      sum = add(steps, partner, sum);
    }
    for (int distance = 1; distance < paired; distance *= 2) {
      steps.add(Move.send(sum, rank ^ distance));
      sum = add(steps, rank ^ distance, sum);
    }
    if (partner < size) {
      steps.add(Move.send(sum, partner));
    }
    if (!sum.equals(result)) {
      steps.add(Move.copy(sum, result));
    }
    return steps.build(1);
  }

  /**
   * Sums alternate between two places. If each rank of a pair overwrote what it is sending, each
   * could only read once the other had read.
   */
  private static Chunk add(Steps steps, int peer, Chunk sum) {
    Chunk next = (sum.area() == SCRATCH ? OUTPUT : SCRATCH).block(0);
    steps.add(Move.reduce(peer, sum, next));
    steps.endStep();
    return next;
  }
}
