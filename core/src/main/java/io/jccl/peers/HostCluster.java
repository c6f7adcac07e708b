package io.jccl.peers;

import static java.util.Objects.requireNonNull;

import io.jccl.plan.ClusterShape;
import io.jccl.plan.Leaders;
import io.jccl.plan.NetworkModel;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/**
 * The machines and adapters for which a communicator plans its host collectives. All ranks get the
 * same answer from what they exchanged at init, in a time that is linear in their number.
 *
 * @param network the model that applies without a tuning file
 */
public record HostCluster(ClusterShape shape, NetworkModel network) {
  /** Describes a communicator that spans machines. */
  public static HostCluster of(Peers peers) {
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    RankLayout layout = peers.layout();
    List<Rails> railsByRank =
        IntStream.range(0, layout.size()).mapToObj(remotePeers::railsOf).toList();
    boolean isRdma = !railsByRank.contains(remotePeers.tcpRails());
    return of(layout, isRdma ? railsByRank.getFirst() : remotePeers.tcpRails(), isRdma);
  }

  /**
   * The same local ranks lead on all machines, so that links stay on their rails. They are
   * therefore chosen on the smallest machine.
   */
  static HostCluster of(RankLayout layout, Rails rails, boolean isRdma) {
    int[] ranksPerMachine = layout.ranksPerMachine();
    int smallest =
        IntStream.range(0, layout.machines())
            .boxed()
            .min(Comparator.comparingInt(machine -> ranksPerMachine[machine]))
            .orElseThrow();
    Leaders leaders =
        Leaders.among(
            layout.ranksOnMachineOf(layout.rankAt(smallest, 0)).stream().map(rails::of).toList());
    int megabits = IntStream.range(0, layout.size()).map(rails::megabitsOf).min().orElseThrow();
    return new HostCluster(
        ClusterShape.of(ranksPerMachine).ledBy(leaders),
        NetworkModel.estimate(isRdma, megabits, leaders.adapters()));
  }
}
