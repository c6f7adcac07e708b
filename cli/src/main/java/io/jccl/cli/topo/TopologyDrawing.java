package io.jccl.cli.topo;

import static io.jccl.cli.topo.Svg.MARGIN;

import io.jccl.topology.Gpu;
import io.jccl.topology.Route;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;

/** Draws an analysis as SVG: the PCIe tree, the NVLinks below it, and the rings. */
public final class TopologyDrawing {
  private static final int LINE = 18;
  private static final int MOST_RINGS = 12;

  /** A direct NVLink connection, with the x coordinates at which it leaves the two GPUs' boxes. */
  private record Bridge(double left, double right, Route route) {}

  private final TopologyAnalysis analysis;
  private final Topology topology;
  private final Svg svg = new Svg();

  private TopologyDrawing(TopologyAnalysis analysis) {
    this.analysis = analysis;
    topology = analysis.topology();
  }

  public static String of(TopologyAnalysis analysis) {
    return new TopologyDrawing(analysis).draw();
  }

  private String draw() {
    svg.text(
        "title",
        MARGIN,
        MARGIN + 8,
        Svg.fit(analysis.name(), 80) + ": " + Phrases.inventory(topology));
    GpuConnectivity wiring = analysis.wiring();
    if (topology.gpus().size() > 1) {
      svg.text(
          "", MARGIN, svg.bottom() + LINE, "Wiring " + wiring.kind() + ": " + wiring.meaning());
    }
    TreeDrawing tree = new TreeDrawing(svg, topology, svg.bottom() + LINE);
    bridges(tree);
    switches(tree);
    if (topology.gpus().size() > 1) {
      rings();
      legend();
    }
    return svg.toString();
  }

  private void switches(TreeDrawing tree) {
    List<Gpu> switched = topology.gpus().stream().filter(gpu -> gpu.switchLinks() > 0).toList();
    if (switched.isEmpty()) {
      return;
    }
    double y = svg.bottom() + 2 * LINE;
    for (Gpu gpu : switched) {
      svg.elbow("bonded", tree.x(gpu), tree.gpuBottom(), y, tree.x(gpu), y);
      svg.text("count", tree.x(gpu), y - 12, "NV" + gpu.switchLinks());
    }
    var span = switched.stream().mapToDouble(tree::x).summaryStatistics();
    double width = span.getMax() - span.getMin() + TreeDrawing.BOX;
    svg.box("gpu", (span.getMin() + span.getMax()) / 2, y, width, "NVSwitches");
  }

  /**
   * Draws the direct NVLinks, shortest first, each on the highest level where it overlaps no other.
   */
  private void bridges(TreeDrawing tree) {
    List<Bridge> bridges = new ArrayList<>();
    for (int a : topology.allGpus()) {
      for (int b : GpuConnectivity.peers(topology, a)) {
        boolean direct = gpu(a).switchLinks() == 0 || gpu(b).switchLinks() == 0;
        if (direct && tree.x(gpu(a)) < tree.x(gpu(b))) {
          bridges.add(new Bridge(socket(tree, a, b), socket(tree, b, a), topology.route(a, b)));
        }
      }
    }
    bridges.sort(Comparator.comparing(bridge -> bridge.right - bridge.left));
    List<List<Bridge>> levels = new ArrayList<>();
    double top = svg.bottom() + LINE;
    for (Bridge bridge : bridges) {
      int level = 0;
      while (level < levels.size()
          && levels.get(level).stream()
              .anyMatch(b -> b.left < bridge.right && bridge.left < b.right)) {
        level++;
      }
      if (level == levels.size()) {
        levels.add(new ArrayList<>());
      }
      levels.get(level).add(bridge);
      double y = top + LINE * level;
      svg.elbow(
          style(bridge.route), bridge.left, tree.gpuBottom(), y, bridge.right, tree.gpuBottom());
      svg.text("count", (bridge.left + bridge.right) / 2, y + 4, bridge.route.toString());
    }
  }

  /**
   * Returns the x coordinate at which a link leaves a GPU's box. It is on the peer's side, and the
   * nearest peer's link is outermost.
   */
  private double socket(TreeDrawing tree, int from, int to) {
    double x = tree.x(gpu(from));
    List<Integer> peers =
        GpuConnectivity.peers(topology, from).stream()
            .sorted(Comparator.comparing(peer -> 1 / (tree.x(gpu(peer)) - x)))
            .toList();
    return x + TreeDrawing.BOX * ((peers.indexOf(to) + 1.0) / (peers.size() + 1) - 0.5);
  }

  private void rings() {
    List<List<Integer>> orders = analysis.paths().rings().orders();
    String rate = analysis.paths().rings().bandwidth().map(Phrases::rate).orElseThrow();
    svg.text(
        "title",
        MARGIN,
        svg.bottom() + 2 * LINE,
        Phrases.count(orders.size(), "ring") + ": " + rate + analysis.proviso());
    Map<List<Integer>, Long> tally = Phrases.tally(orders);
    tally.entrySet().stream()
        .limit(MOST_RINGS)
        .forEach(ring -> ring(ring.getKey(), ring.getValue()));
    if (tally.size() > MOST_RINGS) {
      svg.text(
          "", MARGIN, svg.bottom() + LINE, "and " + (tally.size() - MOST_RINGS) + " more orders");
    }
  }

  /** Draws a ring as a row of boxes, with its first GPU repeated at the end. */
  private void ring(List<Integer> order, long times) {
    double y = svg.bottom() + 8;
    double step = 58;
    double x = MARGIN + 16;
    for (int i = 0; i <= order.size(); i++, x += step) {
      int gpu = order.get(i % order.size());
      svg.box("gpu", x, y, 32, "" + gpu(gpu).number());
      if (i < order.size()) {
        Route hop = topology.route(gpu, order.get((i + 1) % order.size()));
        svg.line(style(hop), x, y + Svg.height(1) / 2, x + step);
      }
    }
    if (times > 1) {
      svg.text("", x - step / 2, y + LINE, "x" + times);
    }
  }

  private void legend() {
    double y = svg.bottom() + 2 * LINE;
    double x = MARGIN;
    for (String entry :
        List.of("nvlink:NVLink", "bonded:several", "pcie:PCIe", "sys:between NUMA nodes")) {
      String[] parts = entry.split(":", 2);
      svg.line(parts[0], x, y - 4, x + 26);
      svg.text("", x + 32, y, parts[1]);
      x += 54 + Svg.LETTER * parts[1].length();
    }
  }

  private static String style(Route route) {
    return switch (route.kind()) {
      case NV -> route.nvLinks() > 1 ? "bonded" : "nvlink";
      case SYS -> "sys";
      default -> "pcie";
    };
  }

  private Gpu gpu(int index) {
    return topology.gpus().get(index);
  }
}
