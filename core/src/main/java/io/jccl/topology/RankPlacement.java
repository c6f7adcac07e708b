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
 * How the ranks of one machine should use its links. Ranks go by their place in the list of bus
 * ids. Those that see the same machine and settings get the same answer, without talking.
 */
public final class RankPlacement {
  /** Direct collectives take fewer steps than rings, which is worth this share of the bandwidth. */
  private static final double ENOUGH = 0.9;

  private final Topology topology;
  private final List<String> busIds;
  private final boolean ignoresAffinity;
  private final RingsAndTrees paths;
  private final List<List<Integer>> rings;
  private final boolean direct;

  RankPlacement(Settings settings, Topology topology, List<String> busIdOfEachRank) {
    this.topology = topology;
    busIds = busIdOfEachRank.stream().map(BusId::normal).toList();
    ignoresAffinity = settings.get(Settings.IGNORE_CPU_AFFINITY);
    List<Integer> gpus =
        topology.allGpus().stream().filter(gpu -> busIds.contains(busId(gpu))).toList();
    paths = TopologyFiles.paths(topology, gpus, TopologyFiles.graphs(settings));
    int channels = settings.channels(paths.rings().orders().size());
    rings = ofRanks(paths.rings(), channels).stream().map(RankPlacement::fromRankZero).toList();
    direct = isDirect(gpus, settings.find(Settings.P2P_LEVEL).orElse(PathType.SYS));
  }

  /**
   * Places ranks, several of which may share a GPU. The caller that is or speaks for rank 0 also
   * logs the channels and writes the dumps.
   */
  public static RankPlacement of(
      Settings settings, List<String> busIdOfEachRank, boolean isRankZero, Log log) {
    RankPlacement placement = new RankPlacement(settings, Topology.live(settings), busIdOfEachRank);
    if (isRankZero) {
      TopologyFiles.dump(settings, placement.paths);
      placement.log(log);
    }
    return placement;
  }

  int channels() {
    return rings.size();
  }

  /** For each channel, all ranks in the order of its ring, from rank 0. */
  public List<List<Integer>> rings() {
    return rings;
  }

  /** Whether all may read from all at once and lose nothing to rings. True if nothing is known. */
  public boolean isDirect() {
    return direct;
  }

  /** The cores nearest to a rank's GPU, as in {@code 0-19,40-59}; empty if unknown. */
  String cores(int rank) {
    return node(rank).map(PcieNode::cores).orElse("");
  }

  /** Moves the calling thread next to a rank's GPU, until it closes the result. */
  public CpuBinding bind(int rank) {
    return new CpuBinding(CpuSets.parse(cores(rank)), ignoresAffinity);
  }

  private boolean isDirect(List<Integer> gpus, PathType allowed) {
    if (gpus.size() < 2 || !topology.knowsNvLinks()) {
      return true;
    }
    PathType farthest =
        gpus.stream()
            .flatMap(a -> gpus.stream().map(b -> topology.route(a, b).pathType()))
            .max(PathType::compareTo)
            .orElseThrow();
    // A CPU forwards many streams between its slots far worse than their rates suggest.
    return farthest.isWithin(allowed)
        && (gpus.size() == 2 || farthest.isWithin(PathType.PXB))
        && new LinkGraph(topology, gpus).allToAll() >= ENOUGH * paths.rings().weight();
  }

  /** Ranks of one GPU follow each other. Those on GPUs that were not detected come last. */
  private List<List<Integer>> ofRanks(Channels found, int channels) {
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

  private static List<Integer> fromRankZero(List<Integer> ring) {
    List<Integer> turned = new ArrayList<>(ring);
    Collections.rotate(turned, -ring.indexOf(0));
    return List.copyOf(turned);
  }

  private void log(Log log) {
    if (!log.logsAnything()) {
      return;
    }
    for (int channel = 0; channel < channels(); channel++) {
      String ring = rings.get(channel).stream().map(String::valueOf).collect(joining(" "));
      log.setUp(LogSubsystem.GRAPH, "Channel %02d/%02d : %s".formatted(channel, channels(), ring));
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
