package io.jccl.cli.perf;

import java.util.Optional;
import java.util.OptionalLong;

/** The results at one size. */
record ResultRow(CallCounts shape, Half outOfPlace, Half inPlace) {
  /**
   * The out-of-place or the in-place half of a row. Bandwidths are in 10^9 bytes a second.
   *
   * @param wrong the wrong elements on all ranks, if they were checked
   */
  record Half(
      double micros,
      double algBw,
      double busBw,
      OptionalLong wrong,
      Optional<IterationStats> spread) {}
}
