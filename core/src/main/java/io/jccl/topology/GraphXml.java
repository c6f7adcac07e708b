package io.jccl.topology;

import io.jccl.settings.PathType;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;

/** Reads and writes NCCL's graph file, which gives each algorithm's GPU order in each channel. */
public final class GraphXml {
  public static final int RINGS = 0;
  public static final int TREES = 1;

  private static final int RING_PATTERN = 4;
  private static final int BALANCED_TREE_PATTERN = 1;

  /** NCCL's speeds are expected throughput, which is about this fraction of a link's rate. */
  private static final double EFFICIENCY = 0.8;

  /**
   * The channels of one algorithm, as lists of {@link Gpu#number}s.
   *
   * @param speed GB/s of each channel within the machine
   * @param path NCCL's name for the worst path type that the channels use within the machine
   */
  public record AlgorithmGraph(
      int id, int pattern, double speed, String path, List<List<Integer>> channels) {}

  private final XmlElement root;
  private final List<AlgorithmGraph> graphs;

  private GraphXml(XmlElement root) {
    this.root = root;
    graphs = root.children("graph").stream().map(GraphXml::parseGraph).toList();
  }

  /** Parses a graph file. Returns empty if the file has no {@code <graphs>} element. */
  public static Optional<GraphXml> find(InputFile file) {
    return Xml.read(file, "graphs").map(GraphXml::new);
  }

  public static GraphXml read(InputFile file) {
    return find(file)
        .orElseThrow(
            () -> file.parseError("expected NCCL's graph XML, which starts with <graphs>"));
  }

  /** Returns the graphs in file order. */
  public List<AlgorithmGraph> graphs() {
    return graphs;
  }

  /** Returns the channels of the rings or trees, or none if the file leaves them to the search. */
  public List<List<Integer>> orders(int id) {
    return graphs.stream()
        .filter(g -> g.id == id)
        .findFirst()
        .map(AlgorithmGraph::channels)
        .orElse(List.of());
  }

  /**
   * Returns the file's rings or trees, restricted to the given GPUs. The file may list more GPUs
   * than the communicator has, as after a split.
   */
  Optional<Channels> channels(int id, Topology topology, List<Integer> gpus) {
    List<Integer> numbers = gpus.stream().map(gpu -> topology.gpus().get(gpu).number()).toList();
    List<int[]> orders = new ArrayList<>();
    for (List<Integer> channel : orders(id)) {
      if (!channel.containsAll(numbers)) {
        throw root.parseError(
            "its channels have the GPUs " + channel + ", but not all of " + numbers);
      }
      orders.add(channel.stream().mapToInt(numbers::indexOf).filter(i -> i >= 0).toArray());
    }
    return orders.isEmpty() || gpus.isEmpty()
        ? Optional.empty()
        : Optional.of(new LinkGraph(topology, gpus).measure(orders, id == RINGS));
  }

  private static AlgorithmGraph parseGraph(XmlElement graph) {
    graph.requiredAttribute("id");
    int id = graph.intAttribute("id", 0);
    List<List<Integer>> channels = new ArrayList<>();
    for (XmlElement channel : graph.children("channel")) {
      List<Integer> order = channel.children("gpu").stream().map(GraphXml::parseDev).toList();
      Set<Integer> gpus = new HashSet<>(order);
      if ((id == RINGS || id == TREES)
          && (order.isEmpty()
              || gpus.size() < order.size()
              || !(channels.isEmpty() || gpus.equals(new HashSet<>(channels.getFirst()))))) {
        throw channel.parseError("each channel must have every GPU once, but this has " + order);
      }
      channels.add(order);
    }
    if (graph.intAttribute("nchannels", channels.size()) != channels.size()) {
      throw graph.badAttribute(
          "nchannels", channels.size() + ", the number of its <channel> elements");
    }
    String speed = graph.attribute("speedintra");
    if (!speed.matches("|\\d{1,9}(\\.\\d*)?")) {
      throw graph.badAttribute("speedintra", "a number");
    }
    return new AlgorithmGraph(
        id,
        graph.intAttribute("pattern", 0),
        speed.isEmpty() ? 0 : Double.parseDouble(speed),
        graph.attribute("typeintra"),
        channels);
  }

  /**
   * Parses a GPU's {@code dev}. Newer NCCL versions write it in hexadecimal after {@code 0x}, and
   * older ones in decimal.
   */
  private static int parseDev(XmlElement gpu) {
    String text = gpu.requiredAttribute("dev");
    if (text.matches("[a-fA-F]")) {
      return Integer.parseInt(text, 16);
    }
    if (text.matches("0[xX]\\p{XDigit}{15,16}")) {
      throw gpu.parseError("dev " + text + " is on another machine; expected the graph of one");
    }
    return gpu.intAttribute("dev", 0);
  }

  /** Returns the text of a graph file that makes NCCL or jccl use these channels. */
  static String format(Topology topology, RingsAndTrees ringsAndTrees) {
    XmlElement root = XmlElement.root("graphs");
    addChannels(
        root.addChild("graph").setIfAbsent("id", RINGS).setIfAbsent("pattern", RING_PATTERN),
        topology,
        ringsAndTrees.rings());
    addChannels(
        root.addChild("graph")
            .setIfAbsent("id", TREES)
            .setIfAbsent("pattern", BALANCED_TREE_PATTERN),
        topology,
        ringsAndTrees.trees());
    return Xml.format(root);
  }

  private static void addChannels(XmlElement graph, Topology topology, Channels channels) {
    List<List<Integer>> orders = channels.orders();
    double channelSpeed = EFFICIENCY * channels.weight() / Math.max(1, orders.size());
    String speed = String.format(Locale.ROOT, "%.1f", channelSpeed);
    graph
        .setIfAbsent("crossnic", 0)
        .setIfAbsent("nchannels", orders.size())
        .setIfAbsent("speedintra", speed)
        .setIfAbsent("speedinter", speed)
        .setIfAbsent("latencyinter", 0)
        .setIfAbsent(
            "typeintra",
            channels.bandwidth().map(b -> b.farthest().pathType()).orElse(PathType.LOC))
        .setIfAbsent("typeinter", PathType.PIX)
        .setIfAbsent("samechannels", orders.stream().distinct().count() == 1 ? 1 : 0);
    for (List<Integer> order : orders) {
      XmlElement channel = graph.addChild("channel");
      for (int gpu : order) {
        int number = topology.gpus().get(gpu).number();
        channel
            .addChild("gpu")
            .setIfAbsent("dev", number < 10 ? number : "0x" + Integer.toHexString(number));
      }
    }
  }
}
