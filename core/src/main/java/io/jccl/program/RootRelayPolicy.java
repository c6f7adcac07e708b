package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;

/**
 * Decides whether the root of a broadcast or reduce gets {@linkplain RootRelayCompiler relays}, and
 * counts the load that this leaves on its machine.
 */
record RootRelayPolicy(GpuTopology topology, Hierarchy hierarchy) {
  /**
   * Whether a root that is a leader has relays. They pay off in a pipeline whose rate the root's
   * link would otherwise set, unless a relay's link would carry as much.
   */
  boolean usesRelays(Algorithm algorithm, CallKind kind, int channels) {
    double onNetwork = channels / topology.network().bandwidth();
    return isBroadcastOrReduce(kind)
        && (algorithm == Algorithm.TREE || algorithm == Algorithm.RING)
        && hierarchy.rails > 1
        && piecesWithoutRelays(channels) / topology.local().bandwidth() > onNetwork
        && piecesWithoutRelays(channels) > piecesWithRelays(channels);
  }

  /**
   * Returns the pieces of a chunk on the busiest link of the root's machine, or 0 for other calls.
   */
  int piecesOnBusiestLink(Algorithm algorithm, CallKind kind, int channels) {
    if (usesRelays(algorithm, kind, channels)) {
      return piecesWithRelays(channels);
    }
    return isBroadcastOrReduce(kind) ? piecesWithoutRelays(channels) : 0;
  }

  /** The root exchanges a piece with each other leader, and its own piece with each local peer. */
  private int piecesWithoutRelays(int channels) {
    return channels * ((hierarchy.rails - 1) + (hierarchy.maxRanks() - 1));
  }

  /** A relay serves all but the root with its own pieces, and with its share of the root's. */
  private int piecesWithRelays(int channels) {
    int ofRelay = channels + Math.ceilDiv(channels, hierarchy.rails - 1);
    return Math.max(channels * hierarchy.rails, ofRelay * (hierarchy.maxRanks() - 2));
  }

  private static boolean isBroadcastOrReduce(CallKind kind) {
    return kind == CallKind.BROADCAST || kind == CallKind.REDUCE;
  }
}
