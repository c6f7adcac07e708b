package io.jccl.topology;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Models the directed links among a set of GPUs, and which links a hop between two GPUs uses. GPUs
 * are identified by their position in the list given to the constructor. A pair with NVLink uses no
 * other link, as is the case for CUDA's copies.
 */
public final class LinkGraph {
  // These rates rank rings when the source gives none. They never appear in a report.
  private static final double USUAL_NVLINK = 25;
  private static final double USUAL_PCIE = new PcieLink(3, 16).rate();

  private enum Kind {
    BETWEEN_NODES,
    PCIE,
    NVLINK
  }

  /**
   * One direction of a link. NVLinks are bonded, so a link has {@code width} of them, each with
   * {@code rate} GB/s.
   */
  private record Wire(String name, Kind kind, int lanes, double rate, boolean known) {
    double capacity() {
      return lanes * rate;
    }
  }

  private final Topology topology;
  private final List<Integer> gpus;
  private final List<Wire> wires = new ArrayList<>();
  private final Map<List<Object>, Integer> numbers = new HashMap<>();
  private final int[][][] hops;

  public LinkGraph(Topology topology, List<Integer> gpus) {
    this.topology = topology;
    this.gpus = gpus;
    hops = new int[size()][size()][];
    for (int a = 0; a < size(); a++) {
      for (int b = 0; b < size(); b++) {
        hops[a][b] = a == b ? new int[0] : route(a, b).isNvLink() ? nvLink(a, b) : pcie(a, b);
      }
    }
  }

  int size() {
    return gpus.size();
  }

  Route route(int a, int b) {
    return topology.route(gpus.get(a), gpus.get(b));
  }

  /** Returns the indices of the links from one GPU to another, in order. */
  int[] hop(int a, int b) {
    return hops[a][b];
  }

  /** Returns the bandwidth of a hop without contention, estimated like {@link Channels#weight}. */
  public double capacity(int a, int b) {
    return Arrays.stream(hop(a, b)).mapToDouble(wire -> wires.get(wire).capacity()).min().orElse(0);
  }

  /** Returns how many channels of the given speed each link can carry. */
  int[] room(double speed, boolean nvLinkOnly) {
    return wires.stream()
        .mapToInt(
            w -> nvLinkOnly && w.kind != Kind.NVLINK ? 0 : (int) (w.capacity() / speed + 1e-6))
        .toArray();
  }

  /**
   * Returns the channel speeds worth trying, fastest first: the rate of each single PCIe link or
   * NVLink, and half of it.
   */
  List<Double> speeds(boolean nvLinkOnly) {
    return wires.stream()
        .filter(wire -> !nvLinkOnly || wire.kind == Kind.NVLINK)
        .flatMap(wire -> List.of(wire.rate, wire.rate / 2).stream())
        .distinct()
        .sorted(Comparator.reverseOrder())
        .toList();
  }

  /** Computes the bandwidth of these rings or chains, if each takes an equal share of the data. */
  Channels measure(List<int[]> orders, boolean closed) {
    List<List<Integer>> named =
        orders.stream().map(order -> Arrays.stream(order).mapToObj(gpus::get).toList()).toList();
    if (size() < 2) {
      return new Channels(named, 0, Optional.empty());
    }
    int[] load = new int[wires.size()];
    List<int[]> pairs = new ArrayList<>();
    for (int[] order : orders) {
      for (int i = 0; i < (closed ? size() : size() - 1); i++) {
        int[] pair = {order[i], order[(i + 1) % size()]};
        Arrays.stream(hop(pair[0], pair[1])).forEach(wire -> load[wire]++);
        pairs.add(pair);
      }
    }
    double weight = orders.size() * share(fullest(load), load);
    return new Channels(named, weight, Optional.of(bandwidth(orders.size(), load, pairs)));
  }

  /**
   * Returns each GPU's send bandwidth when all GPUs send to all others at once, estimated like
   * {@link Channels#weight}.
   */
  double allToAll() {
    int[] load = new int[wires.size()];
    Arrays.stream(hops)
        .flatMap(Arrays::stream)
        .flatMapToInt(Arrays::stream)
        .forEach(w -> load[w]++);
    return (size() - 1) * share(fullest(load), load);
  }

  private Bandwidth bandwidth(int channels, int[] allLoad, List<int[]> pairs) {
    int[] load = allLoad.clone();
    boolean known = true;
    for (int i = 0; i < load.length; i++) {
      load[i] = wires.get(i).kind == Kind.BETWEEN_NODES ? 0 : load[i];
      known &= load[i] == 0 || wires.get(i).known;
    }
    int fullest = fullest(load);
    Wire limit = wires.get(fullest);
    Route farthest = pairs.stream().map(p -> route(p[0], p[1])).max(Route::compareTo).orElseThrow();
    Stream<String> weakest =
        known || farthest.isNvLink()
            ? alike(fullest, load)
            : pairs.stream()
                .filter(p -> route(p[0], p[1]).equals(farthest))
                .map(p -> pair(p[0], p[1]));
    return new Bandwidth(
        known ? OptionalDouble.of(channels * share(fullest, load)) : OptionalDouble.empty(),
        farthest.isNvLink() ? (double) channels * limit.lanes / load[fullest] : 0,
        blame(weakest.distinct().toList()),
        farthest);
  }

  /** Returns the names of the links that have the same capacity and load as the given one. */
  private Stream<String> alike(int one, int[] load) {
    return IntStream.range(one, load.length)
        .filter(wire -> load[wire] == load[one])
        .mapToObj(wires::get)
        .filter(wire -> wire.capacity() == wires.get(one).capacity())
        .map(Wire::name);
  }

  /**
   * Mentions any ties, so that a link that is no worse than others is not mistaken for a faulty
   * one.
   */
  private static String blame(List<String> weakest) {
    return weakest.getFirst() + (weakest.size() > 1 ? " and others like it" : "");
  }

  private int fullest(int[] load) {
    return IntStream.range(0, load.length)
        .filter(wire -> load[wire] > 0)
        .boxed()
        .min(
            Comparator.comparing((Integer wire) -> share(wire, load))
                .thenComparing(wire -> wires.get(wire).capacity()))
        .orElseThrow();
  }

  private double share(int wire, int[] load) {
    return wires.get(wire).capacity() / load[wire];
  }

  private int[] nvLink(int a, int b) {
    Gpu from = gpu(a);
    Gpu to = gpu(b);
    if (from.switchLinks() > 0 && to.switchLinks() > 0) {
      return new int[] {toSwitch(from, "out"), toSwitch(to, "in")};
    }
    return new int[] {number(from, to, nvLinks(pair(a, b), from, route(a, b).nvLinks()))};
  }

  /** Returns a name for the pair that is the same in both directions. */
  private String pair(int a, int b) {
    return "%s to %s (%s)"
        .formatted(gpu(Math.min(a, b)).label(), gpu(Math.max(a, b)).label(), route(a, b));
  }

  private int toSwitch(Gpu gpu, String way) {
    String name = "%s to the NVSwitches (NV%d)".formatted(gpu.label(), gpu.switchLinks());
    return number(gpu, way, nvLinks(name, gpu, gpu.switchLinks()));
  }

  private static Wire nvLinks(String name, Gpu gpu, int count) {
    boolean known = gpu.nvLinkRate() > 0;
    return new Wire(name, Kind.NVLINK, count, known ? gpu.nvLinkRate() : USUAL_NVLINK, known);
  }

  private int[] pcie(int a, int b) {
    PcieNode top = gpu(a).node().meet(gpu(b).node());
    List<Integer> path = climb(gpu(a), top, "up");
    path.addAll(climb(gpu(b), top, "down").reversed());
    return path.stream().mapToInt(Integer::intValue).toArray();
  }

  private List<Integer> climb(Gpu gpu, PcieNode top, String way) {
    List<Integer> path = new ArrayList<>(List.of(number(gpu, way, slot(gpu.label(), gpu.pcie()))));
    for (PcieNode node :
        gpu.node().lineage().stream().takeWhile(node -> !node.equals(top)).toList()) {
      if (node.kind() == PcieNode.Kind.SWITCH) {
        path.add(number(node, way, slot(node.toString(), node.uplink())));
      } else if (node.kind() == PcieNode.Kind.NUMA_NODE) {
        // No source gives this rate. Allowing two rings costs nothing, even if they turn out to
        // share the link.
        double rate = slot("", gpu.pcie()).rate;
        path.add(number(node, way, new Wire(node.toString(), Kind.BETWEEN_NODES, 2, rate, false)));
      }
    }
    return path;
  }

  private static Wire slot(String owner, PcieLink link) {
    double rate = link.isKnown() ? link.rate() : USUAL_PCIE;
    return new Wire("the " + link + " link of " + owner, Kind.PCIE, 1, rate, link.isKnown());
  }

  /**
   * Returns the index of the link that an owner and a direction identify, and adds the link if it
   * is new.
   */
  private int number(Object owner, Object way, Wire ifNew) {
    return numbers.computeIfAbsent(
        List.of(owner, way),
        _ -> {
          wires.add(ifNew);
          return wires.size() - 1;
        });
  }

  private Gpu gpu(int place) {
    return topology.gpus().get(gpus.get(place));
  }
}
