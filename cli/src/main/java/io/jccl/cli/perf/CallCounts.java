package io.jccl.cli.perf;

import java.util.stream.IntStream;

/**
 * The lengths of a call, in elements, by nccl-tests' rules.
 *
 * @param count the table's count: one rank's part if the collective has parts, else the whole
 * @param span the length of the longer buffer
 */
record CallCounts(SweepConfig series, long count, long span) {
  /** Parts are rounded down to a multiple of this. */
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

  /** The table's size. */
  long bytes() {
    return span * series.type().bytes();
  }

  /** The bytes that algorithm bandwidth counts. */
  long countedBytes() {
    return series.collective() == PerfCollective.HYPERCUBE
        ? bytes() - count * series.type().bytes()
        : bytes();
  }

  /** What one rank sends another in alltoallv: in proportion to how far round the ring it is. */
  long unevenCount(int from, int to) {
    int ranks = series.ranks();
    if (ranks == 1) {
      return count;
    }
    long allDistances = (long) ranks * (ranks - 1) / 2;
    long allBytes = count * ranks * series.type().bytes();
    return roundedPart(series, Math.floorMod(to - from, ranks) * allBytes / allDistances);
  }

  /** Where that part starts in the sender's buffer. */
  long unevenStart(int from, int to) {
    return IntStream.range(0, to).mapToLong(earlier -> unevenCount(from, earlier)).sum();
  }

  private static long roundedPart(SweepConfig series, long bytes) {
    return bytes / PART_BYTES * PART_BYTES / series.type().bytes();
  }
}
