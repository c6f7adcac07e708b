package io.jccl.topology;

import static java.util.stream.Collectors.joining;

import io.jccl.settings.LogSubsystem;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Decides the ring orders, the use of direct collectives and the CPU affinity for the ranks of one
 * machine. Ranks are local ranks here, which index the list of bus ids. Ranks that see the same
 * topology and settings compute the same result without communicating.
 */
public final class RankPlacement {
  /**
   * Direct collectives take fewer steps than rings, so they are preferred if they reach this
   * fraction of the rings' bandwidth.
   */
  private static final double MIN_DIRECT_FRACTION = 0.9;

  private final Topology topology;
  private final List<String> busIds;
  private final boolean ignoresAffinity;
  private final RingsAndTrees ringsAndTrees;
  private final List<List<Integer>> rings;
  private final List<List<Integer>> trees;
  private final Optional<PathType> p2pLevel;
  private final boolean direct;
  private final PeerRate peerRate;

  RankPlacement(Settings settings, Topology topology, List<String> busIdOfEachRank) {
    this.topology = topology;
    busIds = busIdOfEachRank.stream().map(BusId::normalize).toList();
    ignoresAffinity = settings.get(Settings.IGNORE_CPU_AFFINITY);
    List<Integer> gpus =
        topology.allGpus().stream().filter(gpu -> busIds.contains(busId(gpu))).toList();
    ringsAndTrees = TopologyFiles.ringsAndTrees(topology, gpus, TopologyFiles.graphs(settings));
    int channels = settings.channels(ringsAndTrees.rings().orders().size());
    rings =
        toRankOrders(ringsAndTrees.rings(), channels).stream()
            .map(RankPlacement::rotateToRankZero)
            .toList();
    trees =
        toRankOrders(
            ringsAndTrees.trees(), settings.channels(ringsAndTrees.trees().orders().size()));
    p2pLevel = settings.find(Settings.P2P_LEVEL);
    peerRate = PeerRate.of(topology, gpus);
    direct = isDirect(gpus, p2pLevel.orElse(PathType.SYS));
  }

  /**
   * Places the ranks, several of which may share a GPU. If {@code isRankZero} is set, this also
   * logs the channels and writes the dump files.
   */
  public static RankPlacement of(
      Settings settings, List<String> busIdOfEachRank, boolean isRankZero, Log log) {
    RankPlacement placement =
        new RankPlacement(settings, Topology.detect(settings), busIdOfEachRank);
    if (isRankZero) {
      TopologyFiles.dump(settings, placement.ringsAndTrees);
      placement.log(log);
    }
    return placement;
  }

  int channels() {
    return rings.size();
  }

  /** Returns each channel's ring, as a list of all ranks that starts at rank 0. */
  public List<List<Integer>> rings() {
    return rings;
  }

  /** Returns each channel's tree, which within a machine is a line through all ranks. */
  public List<List<Integer>> trees() {
    return trees;
  }

  public PeerRate peerRate() {
    return peerRate;
  }

  /**
   * Whether every rank can read from all others at once about as fast as rings would move the data.
   * It is true if the topology has no NVLink information.
   */
  public boolean isDirect() {
    return direct;
  }

  /**
   * Whether two GPUs are near enough to use each other's memory. By default that stops at a CPU, as
   * in NCCL, because a CPU forwards such accesses more slowly than it serves host memory. Where the
   * path is not known to lack NVLink, the default leaves the decision to CUDA.
   */
  public boolean allowsPeerAccess(String busIdA, String busIdB) {
    Optional<PathType> path = topology.pathType(busIdA, busIdB);
    return p2pLevel.isPresent()
        ? path.orElse(PathType.SYS).isWithin(p2pLevel.get())
        : path.isEmpty() || !topology.knowsNvLinks() || path.get().isWithin(PathType.PXB);
  }

  /** Returns the cores nearest to a rank's GPU, such as {@code 0-19,40-59}; empty if unknown. */
  String cores(int rank) {
    return node(rank).map(PcieNode::cores).orElse("");
  }

  /** Binds the calling thread to the cores nearest to a rank's GPU, until the result is closed. */
  public CpuBinding bind(int rank) {
    return new CpuBinding(CpuSets.parse(cores(rank)), ignoresAffinity);
  }

  private boolean isDirect(List<Integer> gpus, PathType p2pLevel) {
    if (gpus.size() < 2 || !topology.knowsNvLinks()) {
      return true;
    }
    PathType farthest =
        gpus.stream()
            .flatMap(a -> gpus.stream().map(b -> topology.route(a, b).pathType()))
            .max(PathType::compareTo)
            .orElseThrow();
    // A CPU forwards many concurrent streams between its PCIe slots far more slowly than the link
    // rates suggest.
    return farthest.isWithin(p2pLevel)
        && (gpus.size() == 2 || farthest.isWithin(PathType.PXB))
        && peerRate.gigabytes() >= MIN_DIRECT_FRACTION * ringsAndTrees.rings().weight();
  }

  /**
   * Converts orders of GPUs to orders of ranks. Ranks that share a GPU are adjacent, and ranks
   * whose GPU was not detected come last.
   */
  private List<List<Integer>> toRankOrders(Channels found, int channels) {
    List<List<Integer>> orders = new ArrayList<>();
    for (int channel = 0; channel < channels; channel++) {
      List<String> order = new ArrayList<>();
      if (!found.orders().isEmpty()) {
        found.orders().get(channel % found.orders().size()).forEach(gpu -> order.add(busId(gpu)));
      }
      order.addAll(busIds);
      orders.add(order.stream().distinct().flatMap(id -> ranksOn(id).boxed()).toList());
    }
    return List.copyOf(orders);
  }

  private IntStream ranksOn(String busId) {
    return IntStream.range(0, busIds.size()).filter(rank -> busIds.get(rank).equals(busId));
  }

  private static List<Integer> rotateToRankZero(List<Integer> ring) {
    List<Integer> rotated = new ArrayList<>(ring);
    Collections.rotate(rotated, -ring.indexOf(0));
    return List.copyOf(rotated);
  }

  private void log(Log log) {
    if (!log.isAnyEnabled()) {
      return;
    }
    for (int channel = 0; channel < channels(); channel++) {
      String ring = rings.get(channel).stream().map(String::valueOf).collect(joining(" "));
      log.initInfo(
          LogSubsystem.GRAPH, "Channel %02d/%02d : %s".formatted(channel, channels(), ring));
    }
    for (int rank = 0; rank < busIds.size(); rank++) {
      String cores = cores(rank).isEmpty() ? "empty, ignoring" : cores(rank);
      log.info(LogSubsystem.GRAPH, "Affinity for GPU " + busIds.get(rank) + " is " + cores);
    }
  }

  private Optional<PcieNode> node(int rank) {
    return topology.indexOf(busIds.get(rank)).map(device -> topology.devices().get(device).node());
  }

  private String busId(int gpu) {
    return topology.gpus().get(gpu).busId();
  }
}
