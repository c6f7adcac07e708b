package io.jccl.cli.perf;

import io.jccl.Communicator;
import io.jccl.settings.Compression;
import io.jccl.settings.Settings;

/**
 * Describes the rounding error that {@code JCCL_COMPRESSION} may add to a test's results.
 *
 * @param machines the number of machines between which sums are compressed, or 1 without
 *     compression
 */
record CompressionRounding(int machines) {
  static CompressionRounding of(Settings settings, Communicator comm) {
    boolean isRequested = settings.get(Settings.COMPRESSION) == Compression.BF16;
    return new CompressionRounding(
        isRequested
            ? ((io.jccl.communicator.CommunicatorImpl) comm).ranksOnEachMachine().length
            : 1);
  }

  boolean isEnabled() {
    return machines > 1;
  }

  /**
   * Returns whether a sweep's calls are compressed at sizes of {@link Compression#MIN_BYTES} or
   * more.
   */
  boolean affects(SweepConfig config) {
    return isEnabled()
        && config.collective().reduces()
        && config.type() == PerfType.FLOAT
        && config.op().isSum();
  }

  /**
   * Returns the documented bound on a sum's error, as a fraction of the sum of its terms'
   * magnitudes. A machine that only adds zeros causes no rounding.
   *
   * @param terms the maximum number of non-zero terms
   */
  double errorBound(int terms) {
    return Math.pow(1 + 0x1p-8, Math.min(machines, terms)) - 1;
  }
}
