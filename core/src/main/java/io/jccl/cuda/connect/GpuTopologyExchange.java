package io.jccl.cuda.connect;

import io.jccl.cuda.plan.AreaPlacement;
import io.jccl.cuda.plan.ProgramLinks;
import io.jccl.peers.AdapterRate;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Tuning;
import io.jccl.plan.TuningFile;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.settings.UnsupportedSettings;
import io.jccl.topology.PeerRate;
import io.jccl.topology.RankPlacement;
import io.jccl.topology.TopologyFiles;
import io.jccl.trace.Log;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Exchanges what ranks must agree on before they share any memory: which GPUs may access each
 * other, the rings, and the rates of the links.
 */
final class GpuTopologyExchange {
  private static final int MAX_CHANNELS = 12;

  // Indexes into the words that each rank sends to the others.
  private static final int ACCESS_MASK = 0; // a bit for each local rank
  private static final int IS_MESH = 1;
  private static final int IS_PCIE = 2;
  private static final int PEER_RATE = 3; // in bytes per second
  private static final int NETWORK_RATE = 4;
  private static final int NETWORK_NANOS = 5;
  private static final int IS_TCP = 6;
  private static final int RINGS = 7; // their number, and the rank's position in each
  private static final int TREES = RINGS + 1 + MAX_CHANNELS; // the same

  final List<GpuPeerInfo> peerInfos;

  /** Null if all ranks of the machine share one GPU, which leaves nothing to choose. */
  final @Nullable RankPlacement placement;

  private final RankLayout layout;
  private final boolean asSeparateGpus;
  private final List<long[]> wordsByRank;
  private final Set<UUID> timeSlicedGpus = new HashSet<>();

  GpuTopologyExchange(GpuInitContext context, BootstrapExchange exchange) {
    Settings settings = context.settings();
    int rank = context.peers().rank();
    layout = context.peers().layout();
    if (layout.size() > 1) {
      Log.warnUserOnce(UnsupportedSettings.ON_GPUS, settings);
    }
    peerInfos =
        exchange.allGather(GpuPeerInfo.of(context.gpu(), settings).words()).stream()
            .map(GpuPeerInfo::from)
            .toList();
    asSeparateGpus = peerInfos.stream().anyMatch(GpuPeerInfo::asSeparateGpus);
    Map<UUID, Long> processes = new HashMap<>();
    for (GpuPeerInfo peer : peerInfos) {
      Long other = processes.putIfAbsent(peer.gpu(), peer.process());
      if (!asSeparateGpus && other != null && other != peer.process()) {
        timeSlicedGpus.add(peer.gpu());
      }
    }
    List<GpuPeerInfo> localPeers =
        layout.ranksOnMachineOf(rank).stream().map(peerInfos::get).toList();
    List<String> busIds = localPeers.stream().map(GpuPeerInfo::busId).toList();
    if (busIds.stream().distinct().count() > 1) {
      placement = RankPlacement.of(settings, busIds, rank == 0, context.log());
    } else {
      placement = null;
      TopologyFiles.validateAndDump(settings, rank == 0);
    }
    long[] words = new long[TREES + 1 + MAX_CHANNELS];
    for (int localRank = 0; localRank < localPeers.size(); localRank++) {
      words[ACCESS_MASK] |=
          mayAccess(context, peerInfos.get(rank), localPeers.get(localRank)) ? 1L << localRank : 0;
    }
    words[IS_MESH] = placement == null || placement.isDirect() ? 1 : 0;
    PeerRate peerRate = placement == null ? PeerRate.DEFAULT : placement.peerRate();
    boolean reachesAll = Long.bitCount(words[ACCESS_MASK]) == localPeers.size();
    words[IS_PCIE] = peerRate.isPcie() || !reachesAll ? 1 : 0;
    words[PEER_RATE] = (long) (1e9 * peerRate.gigabytes());
    if (layout.machines() > 1) {
      describeAdapter(AdapterRate.of(context.peers(), rank), localPeers.size(), settings, words);
    }
    if (placement != null) {
      describeOrders(placement.rings(), layout.localRankOf(rank), words, RINGS);
      describeOrders(placement.trees(), layout.localRankOf(rank), words, TREES);
    }
    wordsByRank = exchange.allGather(words);
  }

  /**
   * An adapter that does not tell its rate gets its share of the rate that {@code jccl tune} has
   * measured for a machine.
   */
  private static void describeAdapter(
      AdapterRate adapter, int localRanks, Settings settings, long[] words) {
    NetworkModel estimate = NetworkModel.estimate(adapter.isRdma(), adapter.megabits(), 1);
    Optional<NetworkModel> measured = TuningFile.of(settings).map(Tuning::network);
    NetworkModel network = measured.orElse(estimate);
    boolean usesMeasured = adapter.megabits() == 0 && measured.isPresent();
    words[IS_TCP] = adapter.isRdma() ? 0 : 1;
    words[NETWORK_RATE] =
        (long)
            (usesMeasured
                ? network.bandwidth() / localRanks
                : estimate.bandwidth() / adapter.ranks());
    words[NETWORK_NANOS] = Math.round(1e9 * network.hopSeconds());
  }

  private boolean mayAccess(GpuInitContext context, GpuPeerInfo own, GpuPeerInfo peer) {
    Settings settings = context.settings();
    if (settings.get(Settings.P2P_DISABLE)
        || settings.find(Settings.P2P_LEVEL).equals(Optional.of(PathType.LOC))) {
      return false;
    }
    return own.gpu().equals(peer.gpu())
        || ((placement == null || placement.allowsPeerAccess(own.busId(), peer.busId()))
            && (!peer.isInThisProcess() || context.gpu().isAccessibleBy(peer.ordinal())));
  }

  /** Whether two ranks of one machine should try to access each other's GPU memory. */
  boolean mayUsePeerAccess(int one, int other) {
    return one == other || (hasAccessBit(one, other) && hasAccessBit(other, one));
  }

  /** Returns the largest {@link AreaPlacement#areasPerBudget} of any machine. */
  int areasPerBudget() {
    return IntStream.range(0, layout.size())
        .filter(rank -> layout.localRankOf(rank) == 0)
        .mapToObj(layout::ranksOnMachineOf)
        .map(
            ranks ->
                new AreaPlacement(
                    ranks.size(),
                    (one, other) -> mayUsePeerAccess(ranks.get(one), ranks.get(other))))
        .mapToInt(AreaPlacement::areasPerBudget)
        .max()
        .orElseThrow();
  }

  private boolean hasAccessBit(int rank, int peer) {
    return (wordsByRank.get(rank)[ACCESS_MASK] >> layout.localRankOf(peer) & 1) != 0;
  }

  /**
   * Whether a rank shares its GPU with a rank of another process. It then waits with stream
   * operations, because a spinning kernel would use up the time slice.
   */
  boolean isStreamWaitMode(int rank) {
    return timeSlicedGpus.contains(peerInfos.get(rank).gpu());
  }

  /** Whether two ranks may rely on being on one GPU. */
  boolean isSameGpu(int one, int other) {
    return one == other
        || (!asSeparateGpus && peerInfos.get(one).gpu().equals(peerInfos.get(other).gpu()));
  }

  /** Whether all ranks of each machine can exchange data at once, about as fast as in a ring. */
  boolean isMesh() {
    return wordsByRank.stream().allMatch(words -> words[IS_MESH] != 0);
  }

  /** Describes the slowest links of any rank. Rings between machines need only one order. */
  ProgramLinks links() {
    boolean isOneMachine = layout.machines() == 1;
    List<List<Integer>> rings = orders(RINGS, isOneMachine ? MAX_CHANNELS : 1);
    return new ProgramLinks(
        layout,
        rings.stream().distinct().count() == 1 ? rings.subList(0, 1) : rings,
        isOneMachine && !isMesh() ? orders(TREES, MAX_CHANNELS) : List.of(),
        LinkModel.local(ofAllRanks(IS_PCIE).getMax() != 0, (double) ofAllRanks(PEER_RATE).getMin()),
        LinkModel.network(
            ofAllRanks(IS_TCP).getMax() != 0,
            1e-9 * (double) ofAllRanks(NETWORK_NANOS).getMax(),
            (double) ofAllRanks(NETWORK_RATE).getMin()),
        !timeSlicedGpus.isEmpty());
  }

  private LongSummaryStatistics ofAllRanks(int word) {
    return wordsByRank.stream().mapToLong(words -> words[word]).summaryStatistics();
  }

  private static void describeOrders(
      List<List<Integer>> orders, int localRank, long[] words, int at) {
    words[at] = Math.min(orders.size(), MAX_CHANNELS);
    for (int i = 0; i < words[at]; i++) {
      words[at + 1 + i] = orders.get(i).indexOf(localRank);
    }
  }

  /** Returns at least one order of all ranks. Each visits the machines in turn. */
  private List<List<Integer>> orders(int at, int most) {
    return IntStream.range(0, Math.clamp(ofAllRanks(at).getMin(), 1, most))
        .mapToObj(
            index ->
                IntStream.range(0, layout.size())
                    .boxed()
                    .sorted(
                        Comparator.comparingInt(layout::machineOf)
                            .thenComparingLong(rank -> wordsByRank.get(rank)[at + 1 + index]))
                    .toList())
        .toList();
  }
}
