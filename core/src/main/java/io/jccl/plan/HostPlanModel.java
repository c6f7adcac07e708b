package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;

/** Cuts calls on host memory into segments and channels, and predicts their times. */
record HostPlanModel(Settings settings, ClusterShape cluster, NetworkModel network)
    implements PlanModel {
  private static final int MAX_SEGMENT_BYTES = 4 << 20;

  /** Two ranks on loopback are faster with blocks of this size, which stay in the cache. */
  private static final int CACHED_BLOCK_BYTES = 256 << 10;

  /** A block should take as long to send as this many hops, so that the hops add little to it. */
  private static final int HOPS_PER_BLOCK = 4;

  /** With two channels, one keeps the link busy while the other waits between two segments. */
  private static final int DEFAULT_CHANNELS = 2;

  static int minChannels(Settings settings) {
    return settings.channels(settings.sockets(1));
  }

  static int maxChannels(Settings settings) {
    return settings.channels(Math.max(settings.sockets(1), DEFAULT_CHANNELS));
  }

  @Override
  public Plan planWith(Algorithm algorithm, CallKind kind, long bytes) {
    long largest = settings.find(Settings.BUFFSIZE).orElse(defaultSegmentBytes(algorithm, kind));
    int channels = maxChannels(settings);
    // A call only uses more channels than its segments need if the user asks for them, or for the
    // two trees.
    int minSegments = algorithm == Algorithm.TREE ? channels : minChannels(settings);
    long segment =
        Math.min(largest, Math.max(NetworkModel.SLICE_BYTES, Math.ceilDiv(bytes, minSegments)));
    int adapters = cluster.adaptersInTurn(kind);
    if (adapters > 1) {
      // A further adapter saves time only if its segment takes longer than a hop.
      long shortest = Math.max(NetworkModel.SLICE_BYTES, bytesPerHop());
      long share = Math.ceilDiv(bytes, (long) adapters * minSegments);
      segment = Math.min(segment, Math.max(shortest, share));
    }
    return new Plan(algorithm, Math.clamp(Math.ceilDiv(bytes, segment), 1, channels), segment);
  }

  @Override
  public double seconds(Plan plan, CallKind kind, long bytes) {
    return plan.seconds(
        bytes,
        cluster.leadersPerMachine(kind),
        (segments, segmentBytes) ->
            new CostModel(
                    cluster.networkOfBatch(network, kind, segments),
                    plan.algorithm(),
                    kind,
                    cluster)
                .seconds(segments, segmentBytes));
  }

  /** Returns what one adapter sends in the time of a hop. */
  private long bytesPerHop() {
    return (long) (network.hopSeconds() * network.bandwidth() / cluster.leaders().adapters());
  }

  /**
   * Returns the default segment size. The pipeline of a tree or chain has to fill again for each
   * segment, so those get the largest size. The other algorithms get one block per rank.
   */
  private int defaultSegmentBytes(Algorithm algorithm, CallKind kind) {
    if (algorithm == Algorithm.TREE || algorithm == Algorithm.STAR || kind.hasRoot()) {
      return MAX_SEGMENT_BYTES;
    }
    long latencyHidingBytes = HOPS_PER_BLOCK * bytesPerHop();
    long block =
        Math.clamp(Long.highestOneBit(latencyHidingBytes), CACHED_BLOCK_BYTES, MAX_SEGMENT_BYTES);
    long blocks = Integer.highestOneBit(2 * cluster.scheduleSize(kind) - 1);
    return (int) Math.min(MAX_SEGMENT_BYTES, blocks * block);
  }
}
