package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.plan.Tuning.Winner;
import io.jccl.schedule.Algorithm;
import java.util.List;
import java.util.Optional;

/**
 * The fastest algorithms on one kind of memory.
 *
 * @param steadyBytes the size from which the winner no longer changes
 */
record FastestAlgorithms(List<Winner> measured, long steadyBytes) {
  static final FastestAlgorithms NONE = new FastestAlgorithms(List.of(), 0);

  /** A measurement below the steady size only applies to calls up to this many times as large. */
  private static final int MAX_EXTRAPOLATION = 2;

  /**
   * Returns the winner at the measured size that is nearest by ratio; empty if no measurement
   * applies to so large a call.
   */
  Optional<Algorithm> at(CallKind kind, long bytes) {
    Optional<Algorithm> nearest = Optional.empty();
    double minRatio = Double.POSITIVE_INFINITY;
    boolean covered = false;
    for (Winner winner : measured) {
      if (winner.kind() == kind) {
        covered |= winner.bytes() >= steadyBytes || bytes <= MAX_EXTRAPOLATION * winner.bytes();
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
