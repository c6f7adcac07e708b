package io.jccl.topology;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Finds the rings or trees through some GPUs that carry the most together. If NVLink alone joins
 * them, nothing else is used: a slower channel would hold up its share of every call.
 */
public final class Search {
  /** More channels must gain this much, since each costs blocks on the GPU. */
  private static final double GAIN = 1.05;

  private Search() {}

  /** Through the GPUs with these indices. */
  public static Channels rings(Topology topology, List<Integer> gpus) {
    return best(new Wires(topology, gpus), true);
  }

  public static Channels trees(Topology topology, List<Integer> gpus) {
    return best(new Wires(topology, gpus), false);
  }

  private static Channels best(Wires wires, boolean closed) {
    List<Integer> all = IntStream.range(0, wires.size()).boxed().toList();
    if (all.size() < 2) {
      return wires.measure(all.isEmpty() ? List.of() : List.of(new int[1]), closed);
    }
    if (all.stream().allMatch(a -> all.stream().noneMatch(b -> wires.route(a, b).isNvLink()))) {
      return nearestFirst(wires, closed); // It takes each link of the tree once, as any ring must.
    }
    return packed(wires, closed, true, Optional.empty())
        .or(() -> packed(wires, closed, false, Optional.of(nearestFirst(wires, closed))))
        .orElseThrow();
  }

  private static Channels nearestFirst(Wires wires, boolean closed) {
    int[] room = wires.room(1, false);
    Arrays.fill(room, wires.size());
    return wires.measure(new Packing(wires, room, closed).pack(1), closed);
  }

  private static Optional<Channels> packed(
      Wires wires, boolean closed, boolean nvLinkOnly, Optional<Channels> toBeat) {
    Optional<Channels> best = toBeat;
    for (double speed : wires.speeds(nvLinkOnly)) {
      Packing packing = new Packing(wires, wires.room(speed, nvLinkOnly), closed);
      double wanted = GAIN * best.map(Channels::weight).orElse(0.0);
      int bound = packing.bound();
      List<int[]> orders = bound * speed > wanted ? packing.pack(bound) : List.of();
      if (!orders.isEmpty()) {
        Channels found = wires.measure(orders, closed);
        best = found.weight() > wanted ? Optional.of(found) : best;
      }
    }
    return best;
  }
}
