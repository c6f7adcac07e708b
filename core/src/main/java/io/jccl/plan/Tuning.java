package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import java.util.List;

/**
 * The measurements that {@code jccl tune} made on a cluster.
 *
 * @param winners those of host memory
 * @param gpuWinners those of GPU memory; empty if it was not timed
 */
public record Tuning(
    ClusterShape cluster, NetworkModel network, List<Winner> winners, List<Winner> gpuWinners) {
  /** The algorithm that was fastest at one size. */
  public record Winner(CallKind kind, long bytes, Algorithm algorithm) {}

  /** A host call of this size is a series of equal segments. On GPUs, each rank's share must be. */
  private static final long STEADY_BYTES = 4 << 20;

  /** Creates a tuning without measurements of GPU memory. */
  public Tuning(ClusterShape cluster, NetworkModel network, List<Winner> winners) {
    this(cluster, network, winners, List.of());
  }

  /** Returns the winners for a communicator's host memory: none if it has another shape. */
  FastestAlgorithms onHost(ClusterShape shape) {
    return cluster.hasSameRanks(shape)
        ? new FastestAlgorithms(winners, STEADY_BYTES)
        : FastestAlgorithms.NONE;
  }

  /** Returns the winners for a communicator's GPU memory: none if it has another shape. */
  FastestAlgorithms onGpus(ClusterShape shape) {
    return cluster.hasSameRanks(shape)
        ? new FastestAlgorithms(gpuWinners, STEADY_BYTES * cluster.ranks())
        : FastestAlgorithms.NONE;
  }
}
