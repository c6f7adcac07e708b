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
  private static final double GAIN = 1.05;

  private ChannelSearch() {}

  /** Returns the best rings through the GPUs with these indices. */
  public static Channels rings(Topology topology, List<Integer> gpus) {
    return best(new LinkGraph(topology, gpus), true);
  }

  public static Channels trees(Topology topology, List<Integer> gpus) {
    return best(new LinkGraph(topology, gpus), false);
  }

  private static Channels best(LinkGraph graph, boolean closed) {
    List<Integer> all = IntStream.range(0, graph.size()).boxed().toList();
    if (all.size() < 2) {
      return graph.measure(all.isEmpty() ? List.of() : List.of(new int[1]), closed);
    }
    if (all.stream().allMatch(a -> all.stream().noneMatch(b -> graph.route(a, b).isNvLink()))) {
      return nearestFirst(graph, closed); // A greedy ring uses each PCIe link once: the minimum.
    }
    return packed(graph, closed, true, Optional.empty())
        .or(() -> packed(graph, closed, false, Optional.of(nearestFirst(graph, closed))))
        .orElseThrow();
  }

  private static Channels nearestFirst(LinkGraph graph, boolean closed) {
    int[] room = graph.room(1, false);
    Arrays.fill(room, graph.size());
    return graph.measure(new ChannelPacker(graph, room, closed).pack(1), closed);
  }

  private static Optional<Channels> packed(
      LinkGraph graph, boolean closed, boolean nvLinkOnly, Optional<Channels> toBeat) {
    Optional<Channels> best = toBeat;
    for (double speed : graph.speeds(nvLinkOnly)) {
      ChannelPacker packer = new ChannelPacker(graph, graph.room(speed, nvLinkOnly), closed);
      double wanted = GAIN * best.map(Channels::weight).orElse(0.0);
      int bound = packer.bound();
      List<int[]> orders = bound * speed > wanted ? packer.pack(bound) : List.of();
      if (!orders.isEmpty()) {
        Channels found = graph.measure(orders, closed);
        best = found.weight() > wanted ? Optional.of(found) : best;
      }
    }
    return best;
  }
}
