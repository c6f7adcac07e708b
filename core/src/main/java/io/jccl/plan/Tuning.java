package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import java.util.List;
import java.util.Optional;

/** The measurements that {@code jccl tune} made on a cluster. */
public record Tuning(ClusterShape cluster, NetworkModel network, List<Winner> winners) {
  /** The algorithm that was fastest at one size. */
  public record Winner(CallKind kind, long bytes, Algorithm algorithm) {}

  /** From this size on, a call is a series of equal segments, so the winner no longer changes. */
  private static final long STEADY_BYTES = 4 << 20;

  /** A measurement below that size only applies to calls up to this many times as large. */
  private static final int MAX_EXTRAPOLATION = 2;

  /**
   * Returns the winner at the measured size that is nearest by ratio; empty if no measurement
   * applies to so large a call.
   */
  Optional<Algorithm> winner(CallKind kind, long bytes) {
    Optional<Algorithm> nearest = Optional.empty();
    double minRatio = Double.POSITIVE_INFINITY;
    boolean covered = false;
    for (Winner winner : winners) {
      if (winner.kind() == kind) {
        covered |= winner.bytes() >= STEADY_BYTES || bytes <= MAX_EXTRAPOLATION * winner.bytes();
        double ratio =
            (Math.max(bytes, winner.bytes()) + 1.0) / (Math.min(bytes, winner.bytes()) + 1.0);
        if (ratio < minRatio) {
          minRatio = ratio;
          nearest = Optional.of(winner.algorithm());
        }
      }
    }
    return covered ? nearest : Optional.empty();
  }
}
