package io.jccl.cli.perf;

import java.util.Optional;
import java.util.OptionalLong;

/** The results at one size. */
record ResultRow(CallCounts counts, Measurement outOfPlace, Measurement inPlace) {
  /**
   * The out-of-place or the in-place measurement of a row. Bandwidths are in 10^9 bytes per second.
   *
   * @param wrong the number of wrong elements on all ranks, or empty if the results were not
   *     checked
   */
  record Measurement(
      double micros,
      double algBw,
      double busBw,
      OptionalLong wrong,
      Optional<IterationStats> iterationStats) {}
}
