package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import java.util.List;
import java.util.Optional;

/** What {@code jccl tune} found out about a cluster. */
public record Tuning(ClusterShape cluster, NetworkModel network, List<Winner> winners) {
  /** The algorithm that was fastest at one size. */
  public record Winner(CallKind kind, long bytes, Algorithm algorithm) {}

  /** From here on a call is a run of like segments, so that the winner no longer changes. */
  private static final long STEADY_BYTES = 4 << 20;

  /** Below that, a measurement says nothing of calls that are this many times larger. */
  private static final int REACH = 2;

  /** The winner at the size that is nearest by ratio, unless the call is beyond all measured. */
  Optional<Algorithm> winner(CallKind kind, long bytes) {
    Optional<Algorithm> nearest = Optional.empty();
    double least = Double.POSITIVE_INFINITY;
    boolean covered = false;
    for (Winner winner : winners) {
      if (winner.kind() == kind) {
        covered |= winner.bytes() >= STEADY_BYTES || bytes <= REACH * winner.bytes();
        double ratio =
            (Math.max(bytes, winner.bytes()) + 1.0) / (Math.min(bytes, winner.bytes()) + 1.0);
        if (ratio < least) {
          least = ratio;
          nearest = Optional.of(winner.algorithm());
        }
      }
    }
    return covered ? nearest : Optional.empty();
  }
}
