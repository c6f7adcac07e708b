package io.jccl.cli.perf;

import io.jccl.Communicator;
import io.jccl.settings.Compression;
import io.jccl.settings.Settings;

/**
 * What {@code JCCL_COMPRESSION} may do to a test's results.
 *
 * @param machines those between which sums are compressed; 1 if none are
 */
record CompressionRounding(int machines) {
  static CompressionRounding of(Settings settings, Communicator comm) {
    boolean isWanted = settings.get(Settings.COMPRESSION) == Compression.BF16;
    return new CompressionRounding(
        isWanted ? ((io.jccl.communicator.CommunicatorImpl) comm).ranksOnEachMachine().length : 1);
  }

  boolean isOn() {
    return machines > 1;
  }

  /** Whether the series' calls are compressed, from {@link Compression#LEAST_BYTES} up. */
  boolean affects(SweepConfig series) {
    return isOn()
        && series.collective().reduces()
        && series.type() == PerfType.FLOAT
        && series.op().adds();
  }

  /**
   * The documented bound on a sum's error, as a share of its terms' magnitudes. A machine that adds
   * only zeros rounds nothing.
   *
   * @param terms how many of them may not be zero
   */
  double bound(int terms) {
    return Math.pow(1 + 0x1p-8, Math.min(machines, terms)) - 1;
  }
}
