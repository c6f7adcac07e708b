package io.jccl.topology;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Finds the rings or trees through a set of GPUs that have the highest total bandwidth. If NVLink
 * alone connects the GPUs, no other link is used: a slower channel would delay its share of every
 * call.
 */
public final class ChannelSearch {
  /**
   * A result with more channels must be this much faster, because each channel costs thread blocks.
   */
  private static final double MIN_GAIN = 1.05;

  private ChannelSearch() {}

  /** Returns the best rings through the GPUs with these indices. */
  public static Channels rings(Topology topology, List<Integer> gpus) {
    return best(new LinkGraph(topology, gpus), true);
  }

  public static Channels trees(Topology topology, List<Integer> gpus) {
    return best(new LinkGraph(topology, gpus), false);
  }

  private static Channels best(LinkGraph graph, boolean isRing) {
    List<Integer> all = IntStream.range(0, graph.size()).boxed().toList();
    if (all.size() < 2) {
      return graph.measure(all.isEmpty() ? List.of() : List.of(new int[1]), isRing);
    }
    if (all.stream().allMatch(a -> all.stream().noneMatch(b -> graph.route(a, b).isNvLink()))) {
      return greedy(graph, isRing); // A greedy ring uses each PCIe link once: the minimum.
    }
    return packed(graph, isRing, true, Optional.empty())
        .or(() -> packed(graph, isRing, false, Optional.of(greedy(graph, isRing))))
        .orElseThrow();
  }

  private static Channels greedy(LinkGraph graph, boolean isRing) {
    int[] freeCapacity = graph.channelCapacities(1, false);
    Arrays.fill(freeCapacity, graph.size());
    return graph.measure(new ChannelPacker(graph, freeCapacity, isRing).pack(1), isRing);
  }

  private static Optional<Channels> packed(
      LinkGraph graph, boolean isRing, boolean nvLinkOnly, Optional<Channels> toBeat) {
    Optional<Channels> best = toBeat;
    for (double speed : graph.candidateSpeeds(nvLinkOnly)) {
      ChannelPacker packer =
          new ChannelPacker(graph, graph.channelCapacities(speed, nvLinkOnly), isRing);
      double weightToBeat = MIN_GAIN * best.map(Channels::weight).orElse(0.0);
      int maxChannels = packer.maxChannels();
      List<int[]> orders =
          maxChannels * speed > weightToBeat ? packer.pack(maxChannels) : List.of();
      if (!orders.isEmpty()) {
        Channels found = graph.measure(orders, isRing);
        best = found.weight() > weightToBeat ? Optional.of(found) : best;
      }
    }
    return best;
  }
}
