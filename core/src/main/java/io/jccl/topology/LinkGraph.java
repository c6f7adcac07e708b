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
 * The one-way links among some GPUs, and those that each hop from one to another takes. Here GPUs
 * go by their place in the list. A pair with NVLink uses nothing else, as CUDA's copies do.
 */
public final class LinkGraph {
  // For choosing among rings where a source gives no rates. They are never reported.
  private static final double USUAL_NVLINK = 25;
  private static final double USUAL_PCIE = new PcieLink(3, 16).rate();

  private enum Kind {
    BETWEEN_NODES,
    PCIE,
    NVLINK
  }

  /** Its rate is in GB/s, and is that of each of its lanes: NVLinks are bonded. */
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

  /** The wires from one GPU to another, in order. */
  int[] hop(int a, int b) {
    return hops[a][b];
  }

  /** As a {@link Channels#weight}, what a hop carries when it is alone. */
  public double capacity(int a, int b) {
    return Arrays.stream(hop(a, b)).mapToDouble(wire -> wires.get(wire).capacity()).min().orElse(0);
  }

  /** How many channels of a speed each wire has room for. */
  int[] room(double speed, boolean nvLinkOnly) {
    return wires.stream()
        .mapToInt(
            w -> nvLinkOnly && w.kind != Kind.NVLINK ? 0 : (int) (w.capacity() / speed + 1e-6))
        .toArray();
  }

  /** The speeds of a channel that fill some lane, alone or by halves, fastest first. */
  List<Double> speeds(boolean nvLinkOnly) {
    return wires.stream()
        .filter(wire -> !nvLinkOnly || wire.kind == Kind.NVLINK)
        .flatMap(wire -> List.of(wire.rate, wire.rate / 2).stream())
        .distinct()
        .sorted(Comparator.reverseOrder())
        .toList();
  }

  /** What these rings or chains carry, if each takes an equal share of the data. */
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

  /** As a {@link Channels#weight}, what each GPU sends if all send to all others at once. */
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

  /** The names of the wires that are as wide and as loaded as one. */
  private Stream<String> alike(int one, int[] load) {
    return IntStream.range(one, load.length)
        .filter(wire -> load[wire] == load[one])
        .mapToObj(wires::get)
        .filter(wire -> wire.capacity() == wires.get(one).capacity())
        .map(Wire::name);
  }

  /** A link that is no worse than others must not be taken for a faulty one. */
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

  /** The same both ways. */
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
        // Nothing gives this rate. Room for two rings costs nothing if they turn out to share it.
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

  /** The number of the wire that these two things name. */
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
