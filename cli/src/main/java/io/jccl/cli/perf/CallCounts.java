package io.jccl.cli.perf;

import java.util.stream.IntStream;

/**
 * The element counts of a call, computed as in nccl-tests.
 *
 * @param count the table's count column: the count per rank if the collective splits its buffer
 *     among the ranks, and otherwise the whole count
 * @param span the element count of the longer buffer
 */
record CallCounts(SweepConfig config, long count, long span) {
  /** Each rank's part is rounded down to a multiple of this many bytes. */
  private static final int PART_ALIGNMENT_BYTES = 16;

  static CallCounts of(SweepConfig config, long bytes) {
    if (!config.collective().hasParts()) {
      long count = bytes / config.type().bytes();
      return new CallCounts(config, count, count);
    }
    long count = roundedPart(config, bytes / config.ranks());
    CallCounts even = new CallCounts(config, count, count * config.ranks());
    return config.collective() == PerfCollective.ALLTOALLV
        ? new CallCounts(config, count, even.allToAllVOffset(0, config.ranks()))
        : even;
  }

  long sendCount() {
    return config.collective().gathersParts() ? count : span;
  }

  long recvCount() {
    return config.collective().scattersParts() ? count : span;
  }

  /** Returns the value of the table's size column. */
  long bytes() {
    return span * config.type().bytes();
  }

  /** Returns the number of bytes from which algorithm bandwidth is computed. */
  long algBwBytes() {
    return config.collective() == PerfCollective.HYPERCUBE
        ? bytes() - count * config.type().bytes()
        : bytes();
  }

  /**
   * Returns the count that one rank sends to another in alltoallv. It is proportional to their
   * distance around the ring of ranks.
   */
  long allToAllVCount(int from, int to) {
    int ranks = config.ranks();
    if (ranks == 1) {
      return count;
    }
    long allDistances = (long) ranks * (ranks - 1) / 2;
    long allBytes = count * ranks * config.type().bytes();
    return roundedPart(config, Math.floorMod(to - from, ranks) * allBytes / allDistances);
  }

  /**
   * Returns the offset, in the sender's buffer, of the part that it sends to a rank in alltoallv.
   */
  long allToAllVOffset(int from, int to) {
    return IntStream.range(0, to).mapToLong(earlier -> allToAllVCount(from, earlier)).sum();
  }

  private static long roundedPart(SweepConfig config, long bytes) {
    return bytes / PART_ALIGNMENT_BYTES * PART_ALIGNMENT_BYTES / config.type().bytes();
  }
}
