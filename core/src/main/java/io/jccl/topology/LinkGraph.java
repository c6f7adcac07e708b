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
  // These rates rank rings when the topology has none. They never appear in a report.
  private static final double DEFAULT_NVLINK_RATE = 25;
  private static final double DEFAULT_PCIE_RATE = new PcieLink(3, 16).rate();

  private enum LinkKind {
    INTER_NUMA,
    PCIE,
    NVLINK
  }

  /**
   * One direction of a link. NVLinks are bonded, so a link has {@code width} of them, each with
   * {@code rate} GB/s.
   */
  private record DirectedLink(
      String name, LinkKind kind, int width, double rate, boolean isRateKnown) {
    double capacity() {
      return width * rate;
    }
  }

  private final Topology topology;
  private final List<Integer> gpus;
  private final List<DirectedLink> links = new ArrayList<>();
  private final Map<List<Object>, Integer> linkIndices = new HashMap<>();
  private final int[][][] hops;

  public LinkGraph(Topology topology, List<Integer> gpus) {
    this.topology = topology;
    this.gpus = gpus;
    hops = new int[size()][size()][];
    for (int a = 0; a < size(); a++) {
      for (int b = 0; b < size(); b++) {
        hops[a][b] =
            a == b ? new int[0] : route(a, b).isNvLink() ? nvLinkPath(a, b) : pciePath(a, b);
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
    return Arrays.stream(hop(a, b)).mapToDouble(link -> links.get(link).capacity()).min().orElse(0);
  }

  /** Returns how many channels of the given speed each link can carry. */
  int[] channelCapacities(double speed, boolean nvLinkOnly) {
    return links.stream()
        .mapToInt(
            link ->
                nvLinkOnly && link.kind != LinkKind.NVLINK
                    ? 0
                    : (int) (link.capacity() / speed + 1e-6))
        .toArray();
  }

  /**
   * Returns the channel speeds worth trying, fastest first: the rate of each single PCIe link or
   * NVLink, and half of it.
   */
  List<Double> candidateSpeeds(boolean nvLinkOnly) {
    return links.stream()
        .filter(link -> !nvLinkOnly || link.kind == LinkKind.NVLINK)
        .flatMap(link -> List.of(link.rate, link.rate / 2).stream())
        .distinct()
        .sorted(Comparator.reverseOrder())
        .toList();
  }

  /** Computes the bandwidth of these rings or chains, if each takes an equal share of the data. */
  Channels measure(List<int[]> orders, boolean isRing) {
    List<List<Integer>> topologyOrders =
        orders.stream().map(order -> Arrays.stream(order).mapToObj(gpus::get).toList()).toList();
    if (size() < 2) {
      return new Channels(topologyOrders, 0, Optional.empty());
    }
    int[] load = new int[links.size()];
    List<int[]> pairs = new ArrayList<>();
    for (int[] order : orders) {
      for (int i = 0; i < (isRing ? size() : size() - 1); i++) {
        int[] pair = {order[i], order[(i + 1) % size()]};
        Arrays.stream(hop(pair[0], pair[1])).forEach(link -> load[link]++);
        pairs.add(pair);
      }
    }
    double weight = orders.size() * bandwidthPerChannel(bottleneck(load), load);
    return new Channels(topologyOrders, weight, Optional.of(bandwidth(orders.size(), load, pairs)));
  }

  /**
   * Returns each GPU's send bandwidth when all GPUs send to all others at once, estimated like
   * {@link Channels#weight}.
   */
  double allToAllBandwidth() {
    int[] load = new int[links.size()];
    Arrays.stream(hops)
        .flatMap(Arrays::stream)
        .flatMapToInt(Arrays::stream)
        .forEach(link -> load[link]++);
    return (size() - 1) * bandwidthPerChannel(bottleneck(load), load);
  }

  private Bandwidth bandwidth(int channels, int[] allLoad, List<int[]> pairs) {
    int[] load = allLoad.clone();
    boolean isRateKnown = true;
    for (int i = 0; i < load.length; i++) {
      load[i] = links.get(i).kind == LinkKind.INTER_NUMA ? 0 : load[i];
      isRateKnown &= load[i] == 0 || links.get(i).isRateKnown;
    }
    int bottleneck = bottleneck(load);
    DirectedLink bottleneckLink = links.get(bottleneck);
    Route farthest = pairs.stream().map(p -> route(p[0], p[1])).max(Route::compareTo).orElseThrow();
    Stream<String> weakest =
        isRateKnown || farthest.isNvLink()
            ? equallyLoadedLinks(bottleneck, load)
            : pairs.stream()
                .filter(p -> route(p[0], p[1]).equals(farthest))
                .map(p -> pairName(p[0], p[1]));
    return new Bandwidth(
        isRateKnown
            ? OptionalDouble.of(channels * bandwidthPerChannel(bottleneck, load))
            : OptionalDouble.empty(),
        farthest.isNvLink() ? (double) channels * bottleneckLink.width / load[bottleneck] : 0,
        describeBottleneck(weakest.distinct().toList()),
        farthest);
  }

  /** Returns the names of the links that have the same capacity and load as the given one. */
  private Stream<String> equallyLoadedLinks(int reference, int[] load) {
    return IntStream.range(reference, load.length)
        .filter(link -> load[link] == load[reference])
        .mapToObj(links::get)
        .filter(link -> link.capacity() == links.get(reference).capacity())
        .map(DirectedLink::name);
  }

  /**
   * Mentions any ties, so that a link that is no worse than others is not mistaken for a faulty
   * one.
   */
  private static String describeBottleneck(List<String> weakest) {
    return weakest.getFirst() + (weakest.size() > 1 ? " and others like it" : "");
  }

  private int bottleneck(int[] load) {
    return IntStream.range(0, load.length)
        .filter(link -> load[link] > 0)
        .boxed()
        .min(
            Comparator.comparing((Integer link) -> bandwidthPerChannel(link, load))
                .thenComparing(link -> links.get(link).capacity()))
        .orElseThrow();
  }

  private double bandwidthPerChannel(int link, int[] load) {
    return links.get(link).capacity() / load[link];
  }

  private int[] nvLinkPath(int a, int b) {
    Gpu from = gpu(a);
    Gpu to = gpu(b);
    if (from.switchLinks() > 0 && to.switchLinks() > 0) {
      return new int[] {switchLink(from, "out"), switchLink(to, "in")};
    }
    return new int[] {
      linkIndex(from, to, bondedNvLinks(pairName(a, b), from, route(a, b).nvLinks()))
    };
  }

  /** Returns a name for the pair that is the same in both directions. */
  private String pairName(int a, int b) {
    return "%s to %s (%s)"
        .formatted(gpu(Math.min(a, b)).label(), gpu(Math.max(a, b)).label(), route(a, b));
  }

  private int switchLink(Gpu gpu, String direction) {
    String name = "%s to the NVSwitches (NV%d)".formatted(gpu.label(), gpu.switchLinks());
    return linkIndex(gpu, direction, bondedNvLinks(name, gpu, gpu.switchLinks()));
  }

  private static DirectedLink bondedNvLinks(String name, Gpu gpu, int count) {
    boolean isRateKnown = gpu.nvLinkRate() > 0;
    return new DirectedLink(
        name,
        LinkKind.NVLINK,
        count,
        isRateKnown ? gpu.nvLinkRate() : DEFAULT_NVLINK_RATE,
        isRateKnown);
  }

  private int[] pciePath(int a, int b) {
    PcieNode top = gpu(a).node().commonAncestor(gpu(b).node());
    List<Integer> path = linksUpTo(gpu(a), top, "up");
    path.addAll(linksUpTo(gpu(b), top, "down").reversed());
    return path.stream().mapToInt(Integer::intValue).toArray();
  }

  private List<Integer> linksUpTo(Gpu gpu, PcieNode top, String direction) {
    List<Integer> path =
        new ArrayList<>(List.of(linkIndex(gpu, direction, pcieLink(gpu.label(), gpu.pcie()))));
    for (PcieNode node :
        gpu.node().pathToRoot().stream().takeWhile(node -> !node.equals(top)).toList()) {
      if (node.kind() == PcieNode.PcieNodeKind.SWITCH) {
        path.add(linkIndex(node, direction, pcieLink(node.toString(), node.uplink())));
      } else if (node.kind() == PcieNode.PcieNodeKind.NUMA_NODE) {
        // No topology gives this rate. Allowing two rings costs nothing, even if they turn out to
        // share the link.
        double rate = pcieLink("", gpu.pcie()).rate;
        path.add(
            linkIndex(
                node,
                direction,
                new DirectedLink(node.toString(), LinkKind.INTER_NUMA, 2, rate, false)));
      }
    }
    return path;
  }

  private static DirectedLink pcieLink(String owner, PcieLink link) {
    double rate = link.isKnown() ? link.rate() : DEFAULT_PCIE_RATE;
    return new DirectedLink(
        "the " + link + " link of " + owner, LinkKind.PCIE, 1, rate, link.isKnown());
  }

  /**
   * Returns the index of the link that an owner and a direction identify, and adds the link if it
   * is new.
   */
  private int linkIndex(Object owner, Object direction, DirectedLink ifNew) {
    return linkIndices.computeIfAbsent(
        List.of(owner, direction),
        _ -> {
          links.add(ifNew);
          return links.size() - 1;
        });
  }

  private Gpu gpu(int position) {
    return topology.gpus().get(gpus.get(position));
  }
}
