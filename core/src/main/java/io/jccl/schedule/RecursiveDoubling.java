package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;

/**
 * Builds an all-reduce by recursive doubling. In each round, pairs of ranks exchange their whole
 * partial sums, and both add the same two numbers. Ranks beyond the largest power of two first send
 * their input to a partner, and receive the result from it at the end.
 */
final class RecursiveDoubling {
  private RecursiveDoubling() {}

  static Schedule allReduce(int size, int rank) {
    ScheduleBuilder builder = new ScheduleBuilder();
    BlockRange sum = INPUT.block(0);
    BlockRange result = OUTPUT.block(0);
    int powerOfTwo = Integer.highestOneBit(size);
    int partner = rank ^ powerOfTwo;
    if (rank >= powerOfTwo) {
      builder.add(Move.send(sum, partner));
      builder.endStep();
      builder.add(Move.receive(partner, result));
      return builder.build(1);
    }
    if (partner < size) {
      sum = addReduce(builder, partner, sum);
    }
    for (int distance = 1; distance < powerOfTwo; distance *= 2) {
      builder.add(Move.send(sum, rank ^ distance));
      sum = addReduce(builder, rank ^ distance, sum);
    }
    if (partner < size) {
      builder.add(Move.send(sum, partner));
    }
    if (!sum.equals(result)) {
      builder.add(Move.copy(sum, result));
    }
    return builder.build(1);
  }

  /**
   * Adds a move that reduces a peer's sum with this rank's, and returns where the result is. Sums
   * alternate between two areas: if both ranks of a pair overwrote what they are sending, each
   * could only receive after the other had, which is a deadlock.
   */
  private static BlockRange addReduce(ScheduleBuilder builder, int peer, BlockRange sum) {
    BlockRange next = (sum.area() == SCRATCH ? OUTPUT : SCRATCH).block(0);
    builder.add(Move.reduce(peer, sum, next));
    builder.endStep();
    return next;
  }
}
