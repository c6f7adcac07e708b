package io.jccl.peers;

import static java.util.Objects.requireNonNull;

/**
 * The kind and the rate of the adapter through which a rank reaches other machines.
 *
 * @param isRdma whether it is an RDMA port or a network plug-in's device
 * @param megabits the adapter's rate in megabits per second, in each direction; 0 if unknown
 * @param ranks how many ranks of the communicator share the adapter
 */
public record AdapterRate(boolean isRdma, int megabits, int ranks) {
  /**
   * Describes the adapter of any rank of a communicator that spans machines. All ranks get the same
   * answer, from what they exchanged at init.
   */
  public static AdapterRate of(Peers peers, int rank) {
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    PeerInfo info = remotePeers.peerInfo(rank);
    if (remotePeers.usesPlugin()) {
      int megabits = info.plugin().devices().megabits();
      return new AdapterRate(true, megabits, remotePeers.pluginRails().ranksSharingWith(rank));
    }
    return info.rdmaPorts().names().isEmpty()
        ? new AdapterRate(
            false, info.interfaces().megabits(), remotePeers.tcpRails().ranksSharingWith(rank))
        : new AdapterRate(
            true, info.rdmaPorts().megabits(), remotePeers.rdmaRails().ranksSharingWith(rank));
  }
}
