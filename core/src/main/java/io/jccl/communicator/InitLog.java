package io.jccl.communicator;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import io.jccl.host.HostContext;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.peers.HostCluster;
import io.jccl.peers.Peers;
import io.jccl.peers.RankLayout;
import io.jccl.rdma.PortSelector;
import io.jccl.schedule.TreeNode;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.UnsupportedSettings;
import io.jccl.trace.Log;
import java.net.InetAddress;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Logs the interfaces, transports, rings and trees at init, in the wording that NCCL's users grep
 * for.
 */
public final class InitLog {
  private InitLog() {}

  /** Logs how a new communicator is laid out, and warns of settings that this layout ignores. */
  public static void write(HostContext context, String name) {
    Log log = context.log();
    if (context.peers().layout().machines() > 1) {
      Log.warnUserOnce(UnsupportedSettings.BETWEEN_MACHINES, context.settings());
      if (PortSelector.disablingSetting(context.settings()).isEmpty()) {
        Log.warnUserOnce(UnsupportedSettings.WITH_RDMA, context.settings());
      }
    }
    if (!log.isAnyEnabled()) {
      return;
    }
    Peers peers = context.peers();
    RankLayout layout = peers.layout();
    int rank = peers.rank();
    int localSize = peers.localPeers().size();
    log.info(
        "comm %s rank %d nRanks %d nNodes %d localRanks %d localRank %d MNNVL 0"
            .formatted(
                name, rank, layout.size(), layout.machines(), localSize, layout.localRankOf(rank)));
    if (localSize > 1) {
      int next = peers.localPeers().rankAt((layout.localRankOf(rank) + 1) % localSize);
      log.initInfo(
          LogSubsystem.SHM,
          "Channel 00/0 : %d[-1] -> %d[-1] via %s"
              .formatted(rank, next, peers.localPeers().transport()));
      log.initInfo(
          LogSubsystem.GRAPH, "Collectives within a machine are direct, with no ring or tree");
    }
    if (layout.machines() > 1) {
      List<NetInterface> nics = InterfaceSelector.usable(context.settings());
      String all =
          IntStream.range(0, nics.size())
              .mapToObj(i -> "[" + i + "]" + nics.get(i))
              .collect(joining(" "));
      log.initInfo(LogSubsystem.BOOTSTRAP, "Bootstrap: Using " + preferredNic(context, nics));
      log.initInfo(LogSubsystem.NET, "NET/Socket : Using " + all);
      log.initInfo(
          LogSubsystem.NET, "Using network " + requireNonNull(context.links()).networkName());
      if (rank == 0) {
        log.initInfo(LogSubsystem.GRAPH, "Channel 00/01 : " + ring(layout));
      }
      log.initInfo(LogSubsystem.GRAPH, "Trees " + tree(peers, 0) + " " + tree(peers, 1));
    }
  }

  private static String ring(RankLayout layout) {
    return IntStream.range(0, layout.machines())
        .mapToObj(machine -> layout.ranksOnMachineOf(layout.rankAt(machine, 0)))
        .flatMap(List::stream)
        .map(String::valueOf)
        .collect(joining(" "));
  }

  /** Returns the interface at which other ranks first try to connect to this rank. */
  private static NetInterface preferredNic(HostContext context, List<NetInterface> nics) {
    InetAddress address = requireNonNull(context.peers().remotePeers()).address();
    return nics.stream()
        .filter(nic -> nic.address().equals(address))
        .findFirst()
        .orElse(nics.getFirst());
  }

  /**
   * Formats a tree as NCCL does: children, this rank, parent. Each machine is represented by the
   * leader that runs this tree.
   */
  private static String tree(Peers peers, int variant) {
    RankLayout layout = peers.layout();
    int machine = layout.machineOf(peers.rank());
    int localRank = HostCluster.of(peers).shape().leaders().localRankOf(variant);
    int leader = layout.rankAt(machine, localRank);
    TreeNode node = TreeNode.inTree(layout.machines(), machine, 0, variant);
    boolean isLeader = peers.rank() == leader;
    String children =
        IntStream.range(0, 3)
            .map(
                i ->
                    isLeader && i < node.children().size()
                        ? layout.rankAt(node.children().get(i), localRank)
                        : -1)
            .mapToObj(String::valueOf)
            .collect(joining("/"));
    int parent =
        !isLeader ? leader : node.parent() < 0 ? -1 : layout.rankAt(node.parent(), localRank);
    return "[%d] %s->%d->%d".formatted(variant, children, peers.rank(), parent);
  }
}
