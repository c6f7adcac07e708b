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
    Rails rails = remotePeers.railsOf(rank);
    return new AdapterRate(
        !rails.equals(remotePeers.tcpRails()),
        rails.megabitsOf(rank),
        rails.ranksSharingWith(rank));
  }
}
