package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;

/**
 * Counts that describe an algorithm's schedule on all of its ranks, so that they choose alike and
 * need not build it first. Lengths are in the schedule's blocks, for one channel and one chunk.
 *
 * @param hops the messages in the longest chain
 * @param chainBlocks the blocks that this chain waits for, one after the other
 * @param sentBlocks what the busiest rank sends
 * @param messages how many messages those are
 * @param maxMessageBlocks a bound on a message, and on what a step reads or stores of the buffers
 * @param isPipelined whether it has {@linkplain PipelineLags lags}
 */
record ScheduleShape(
    int blocks,
    int hops,
    double chainBlocks,
    double sentBlocks,
    double messages,
    int steps,
    int maxMessageBlocks,
    int scratchBlocks,
    boolean isPipelined) {
  static ScheduleShape of(Algorithm algorithm, CallKind kind, int size, boolean hasTwoTrees) {
    int passes = kind == CallKind.ALL_REDUCE ? 2 : 1;
    int depth = Integer.SIZE - Integer.numberOfLeadingZeros(size - 1);
    boolean isPowerOfTwo = Integer.bitCount(size) == 1;
    int others = size - 1;
    return switch (algorithm) {
      case RING ->
          kind.hasRoot()
              ? new ScheduleShape(1, others, others, 1, 1, 1, 1, 0, true)
              : rounds(size, passes * others, passes * others, 1, 0);
      case TREE -> {
        // An inner node has two children and a parent. In the other tree it has only the parent.
        // Empty messages go up and down even if the data go only one way.
        int hops = Math.min(2 * others, 2 * depth + (hasTwoTrees ? 1 : 0));
        int inOneTree = size == 2 ? 1 : Math.min(others, passes + 1);
        double sent = !hasTwoTrees || size == 2 ? inOneTree : (inOneTree + passes - 1) / 2.0;
        double chain = hops * passes / 2.0 * Math.min(1.5, inOneTree);
        yield new ScheduleShape(1, hops, chain, sent, sent, 1, 1, 0, true);
      }
      case DOUBLING -> {
        int half = isPowerOfTwo ? size / 2 : size;
        if (kind.hasParts()) {
          double sent = kind == CallKind.ALL_TO_ALL ? depth * size / 2.0 : others;
          yield rounds(size, depth, sent, half, 2 * size);
        }
        int hops = kind == CallKind.ALL_REDUCE && !isPowerOfTwo ? depth + 1 : depth;
        yield rounds(1, hops, hops, 1, 2);
      }
      case HALVING, PAT ->
          rounds(size, passes * depth, passes * others, isPowerOfTwo ? size / 2 : size, size);
      case STAR -> {
        // With parts, the steps of the empty messages do not count, since they run once in a call.
        // One of them may carry data too, and the root has another for its own part.
        int oneWay = Math.ceilDiv(others, ScheduleCompiler.MAX_FIFOS);
        int steps = kind.hasParts() ? oneWay + 2 : 2 * oneWay;
        int longest = kind.hasParts() ? Math.min(size, ScheduleCompiler.MAX_FIFOS) : 1;
        yield new ScheduleShape(
            kind.hasParts() ? size : 1,
            2,
            passes * others,
            others,
            others,
            steps,
            longest,
            2,
            false);
      }
      case PAIRWISE -> new ScheduleShape(size, 1, others, others, others, size, 1, 0, true);
    };
  }

  /**
   * Describes {@linkplain io.jccl.schedule.RecursiveHalving recursive halving} whose messages are
   * limited to a power of two of blocks.
   */
  static ScheduleShape limitedHalving(CallKind kind, int size, int maxMessageBlocks) {
    int passes = kind == CallKind.ALL_REDUCE ? 2 : 1;
    int rounds = Integer.numberOfTrailingZeros(maxMessageBlocks) + (size - 1) / maxMessageBlocks;
    return rounds(size, passes * rounds, passes * (size - 1), maxMessageBlocks, maxMessageBlocks);
  }

  /** Describes a tree that is a {@linkplain io.jccl.schedule.TreeNode#LINE line}. */
  static ScheduleShape line(int size) {
    return new ScheduleShape(1, size, size, 2, 2, 1, 1, 0, true);
  }

  /** Describes an algorithm in which each rank sends one message in each round. */
  private static ScheduleShape rounds(
      int blocks, int rounds, double sent, int maxMessageBlocks, int scratchBlocks) {
    return new ScheduleShape(
        blocks, rounds, sent, sent, rounds, rounds + 1, maxMessageBlocks, scratchBlocks, false);
  }
}
