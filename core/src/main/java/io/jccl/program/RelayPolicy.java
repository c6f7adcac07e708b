package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;

/**
 * Decides whether the root of a broadcast or reduce gets {@linkplain RootExchange relays}, and
 * counts the load that this leaves on its machine.
 */
record RelayPolicy(GpuTopology topology, Hierarchy hierarchy) {
  /**
   * Whether a root that is a leader has relays. They pay off in a pipeline whose rate the root's
   * link would otherwise set.
   */
  boolean usesRelays(Algorithm algorithm, CallKind kind) {
    return isBroadcastOrReduce(kind)
        && (algorithm == Algorithm.TREE || algorithm == Algorithm.RING)
        && hierarchy.rails > 1
        && hierarchy.maxRanks() > 2
        && piecesWithoutRelays() * topology.network().bandwidth() > topology.local().bandwidth();
  }

  /**
   * Returns the pieces of a chunk on the busiest link of the root's machine, or 0 for other calls.
   */
  int piecesOnBusiestLink(Algorithm algorithm, CallKind kind, int channels) {
    if (usesRelays(algorithm, kind)) {
      // A relay serves all but the root with one more piece, on one channel.
      return (hierarchy.maxRanks() - 2) * (channels + 1);
    }
    return isBroadcastOrReduce(kind) ? piecesWithoutRelays() * channels : 0;
  }

  /** The root exchanges a piece with each other leader, and its own piece with each local peer. */
  private int piecesWithoutRelays() {
    return (hierarchy.rails - 1) + (hierarchy.maxRanks() - 1);
  }

  private static boolean isBroadcastOrReduce(CallKind kind) {
    return kind == CallKind.BROADCAST || kind == CallKind.REDUCE;
  }
}
