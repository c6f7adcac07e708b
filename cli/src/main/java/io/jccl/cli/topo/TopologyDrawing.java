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
  private static final int LINE_HEIGHT = 18;
  private static final int MAX_RINGS = 12;

  /** A direct NVLink connection, with the x coordinates at which it leaves the two GPUs' boxes. */
  private record DirectLink(double left, double right, Route route) {}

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
        Svg.truncate(analysis.name(), 80) + ": " + Phrases.inventory(topology));
    GpuConnectivity connectivity = analysis.connectivity();
    if (topology.gpus().size() > 1) {
      svg.text(
          "",
          MARGIN,
          svg.bottom() + LINE_HEIGHT,
          "Wiring " + connectivity.kind() + ": " + connectivity.description());
    }
    PcieTreeDrawing tree = new PcieTreeDrawing(svg, topology, svg.bottom() + LINE_HEIGHT);
    drawDirectLinks(tree);
    drawSwitches(tree);
    if (topology.gpus().size() > 1) {
      drawRings();
      drawLegend();
    }
    return svg.toString();
  }

  private void drawSwitches(PcieTreeDrawing tree) {
    List<Gpu> switched = topology.gpus().stream().filter(gpu -> gpu.switchLinks() > 0).toList();
    if (switched.isEmpty()) {
      return;
    }
    double y = svg.bottom() + 2 * LINE_HEIGHT;
    for (Gpu gpu : switched) {
      svg.elbow("bonded", tree.x(gpu), tree.gpuBottom(), y, tree.x(gpu), y);
      svg.text("count", tree.x(gpu), y - 12, "NV" + gpu.switchLinks());
    }
    var span = switched.stream().mapToDouble(tree::x).summaryStatistics();
    double width = span.getMax() - span.getMin() + PcieTreeDrawing.BOX_WIDTH;
    svg.box("gpu", (span.getMin() + span.getMax()) / 2, y, width, "NVSwitches");
  }

  /**
   * Draws the direct NVLinks, shortest first, each on the highest level where it overlaps no other.
   */
  private void drawDirectLinks(PcieTreeDrawing tree) {
    List<DirectLink> links = new ArrayList<>();
    for (int a : topology.allGpus()) {
      for (int b : GpuConnectivity.nvLinkPeers(topology, a)) {
        boolean direct = gpu(a).switchLinks() == 0 || gpu(b).switchLinks() == 0;
        if (direct && tree.x(gpu(a)) < tree.x(gpu(b))) {
          links.add(
              new DirectLink(
                  attachmentX(tree, a, b), attachmentX(tree, b, a), topology.route(a, b)));
        }
      }
    }
    links.sort(Comparator.comparing(link -> link.right - link.left));
    List<List<DirectLink>> levels = new ArrayList<>();
    double top = svg.bottom() + LINE_HEIGHT;
    for (DirectLink link : links) {
      int level = 0;
      while (level < levels.size()
          && levels.get(level).stream().anyMatch(b -> b.left < link.right && link.left < b.right)) {
        level++;
      }
      if (level == levels.size()) {
        levels.add(new ArrayList<>());
      }
      levels.get(level).add(link);
      double y = top + LINE_HEIGHT * level;
      svg.elbow(style(link.route), link.left, tree.gpuBottom(), y, link.right, tree.gpuBottom());
      svg.text("count", (link.left + link.right) / 2, y + 4, link.route.toString());
    }
  }

  /**
   * Returns the x coordinate at which a link leaves a GPU's box. It is on the peer's side, and the
   * nearest peer's link is outermost.
   */
  private double attachmentX(PcieTreeDrawing tree, int from, int to) {
    double x = tree.x(gpu(from));
    List<Integer> peers =
        GpuConnectivity.nvLinkPeers(topology, from).stream()
            .sorted(Comparator.comparing(peer -> 1 / (tree.x(gpu(peer)) - x)))
            .toList();
    return x + PcieTreeDrawing.BOX_WIDTH * ((peers.indexOf(to) + 1.0) / (peers.size() + 1) - 0.5);
  }

  private void drawRings() {
    List<List<Integer>> orders = analysis.ringsAndTrees().rings().orders();
    String rate = analysis.ringsAndTrees().rings().bandwidth().map(Phrases::rate).orElseThrow();
    svg.text(
        "title",
        MARGIN,
        svg.bottom() + 2 * LINE_HEIGHT,
        Phrases.count(orders.size(), "ring") + ": " + rate + analysis.nvLinkCaveat());
    Map<List<Integer>, Long> orderCounts = Phrases.countOrders(orders);
    orderCounts.entrySet().stream()
        .limit(MAX_RINGS)
        .forEach(ring -> drawRing(ring.getKey(), ring.getValue()));
    if (orderCounts.size() > MAX_RINGS) {
      svg.text(
          "",
          MARGIN,
          svg.bottom() + LINE_HEIGHT,
          "and " + (orderCounts.size() - MAX_RINGS) + " more orders");
    }
  }

  /** Draws a ring as a row of boxes, with its first GPU repeated at the end. */
  private void drawRing(List<Integer> order, long times) {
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
      svg.text("", x - step / 2, y + LINE_HEIGHT, "x" + times);
    }
  }

  private void drawLegend() {
    double y = svg.bottom() + 2 * LINE_HEIGHT;
    double x = MARGIN;
    for (String entry :
        List.of("nvlink:NVLink", "bonded:several", "pcie:PCIe", "sys:between NUMA nodes")) {
      String[] parts = entry.split(":", 2);
      svg.line(parts[0], x, y - 4, x + 26);
      svg.text("", x + 32, y, parts[1]);
      x += 54 + Svg.CHAR_WIDTH * parts[1].length();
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
