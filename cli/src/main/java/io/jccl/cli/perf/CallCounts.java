package io.jccl.cli.perf;

import java.util.stream.IntStream;

/**
 * The element counts of a call, computed as in nccl-tests.
 *
 * @param count the table's count column: the count per rank if the collective splits its buffer
 *     among the ranks, and otherwise the whole count
 * @param span the element count of the longer buffer
 */
record CallCounts(SweepConfig series, long count, long span) {
  /** Each rank's part is rounded down to a multiple of this many bytes. */
  private static final int PART_BYTES = 16;

  static CallCounts of(SweepConfig series, long bytes) {
    if (!series.collective().hasParts()) {
      long count = bytes / series.type().bytes();
      return new CallCounts(series, count, count);
    }
    long count = roundedPart(series, bytes / series.ranks());
    CallCounts even = new CallCounts(series, count, count * series.ranks());
    return series.collective() == PerfCollective.ALLTOALLV
        ? new CallCounts(series, count, even.unevenStart(0, series.ranks()))
        : even;
  }

  long sendCount() {
    return series.collective().joinsParts() ? count : span;
  }

  long recvCount() {
    return series.collective().dealsParts() ? count : span;
  }

  /** Returns the value of the table's size column. */
  long bytes() {
    return span * series.type().bytes();
  }

  /** Returns the number of bytes from which algorithm bandwidth is computed. */
  long countedBytes() {
    return series.collective() == PerfCollective.HYPERCUBE
        ? bytes() - count * series.type().bytes()
        : bytes();
  }

  /**
   * Returns the count that one rank sends to another in alltoallv. It is proportional to their
   * distance around the ring of ranks.
   */
  long unevenCount(int from, int to) {
    int ranks = series.ranks();
    if (ranks == 1) {
      return count;
    }
    long allDistances = (long) ranks * (ranks - 1) / 2;
    long allBytes = count * ranks * series.type().bytes();
    return roundedPart(series, Math.floorMod(to - from, ranks) * allBytes / allDistances);
  }

  /**
   * Returns the offset, in the sender's buffer, of the part that it sends to a rank in alltoallv.
   */
  long unevenStart(int from, int to) {
    return IntStream.range(0, to).mapToLong(earlier -> unevenCount(from, earlier)).sum();
  }

  private static long roundedPart(SweepConfig series, long bytes) {
    return bytes / PART_BYTES * PART_BYTES / series.type().bytes();
  }
}
