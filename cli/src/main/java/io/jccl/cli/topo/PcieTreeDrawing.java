package io.jccl.cli.topo;

import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.PcieDevice;
import io.jccl.topology.PcieNode;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Draws the PCIe tree from the NUMA nodes down, with all devices in its last row. */
final class PcieTreeDrawing {
  static final double BOX_WIDTH = 88;

  private static final double COLUMN_WIDTH = BOX_WIDTH + 10;
  private static final double ROW_HEIGHT = 62;
  private static final int MAX_NAMES = 4;

  private final Svg svg;
  private final double top;
  private final List<PcieDevice> devices;
  private final double deviceTop;
  private final Map<Gpu, Double> gpuX = new HashMap<>();
  private int columns;

  /** Draws the tree. Virtual interfaces are left out, unless there are no other NICs. */
  PcieTreeDrawing(Svg svg, Topology topology, double top) {
    this.svg = svg;
    this.top = top;
    boolean hasPhysicalNic = topology.nics().stream().anyMatch(nic -> !nic.virtual());
    devices =
        topology.devices().stream()
            .filter(device -> !(hasPhysicalNic && device instanceof Nic nic && nic.virtual()))
            .toList();
    deviceTop = rowY(devices.stream().mapToInt(d -> depth(d.node())).max().orElse(0) + 1);
    if (!devices.isEmpty()) {
      List<Double> nodes = drawChildren(devices.getFirst().node().pathToRoot().getLast());
      for (int i = 1; i < nodes.size(); i++) {
        svg.line("sys", nodes.get(i - 1), top + Svg.height(2) / 2, nodes.get(i));
      }
    }
  }

  /** Returns the x coordinate of the middle of a GPU's box. */
  double x(Gpu gpu) {
    return gpuX.getOrDefault(gpu, 0.0);
  }

  double gpuBottom() {
    return deviceTop + Svg.height(1);
  }

  /** Draws the children of a node, and returns their x coordinates. */
  private List<Double> drawChildren(PcieNode node) {
    List<Double> childXs = new ArrayList<>();
    List<PcieNode> drawn = new ArrayList<>();
    List<Nic> nics = new ArrayList<>();
    for (PcieDevice device : devices) {
      List<PcieNode> pathToRoot = device.node().pathToRoot();
      int steps = pathToRoot.indexOf(node);
      if (steps > 0 && !drawn.contains(pathToRoot.get(steps - 1))) {
        drawn.add(pathToRoot.get(steps - 1));
        childXs.add(drawNode(pathToRoot.get(steps - 1)));
      } else if (steps == 0 && device instanceof Gpu gpu) {
        gpuX.put(gpu, drawDevice("gpu", node, List.of(gpu.label())));
        childXs.add(x(gpu));
      } else if (steps == 0 && device instanceof Nic nic) {
        nics.add(nic);
      }
    }
    if (!nics.isEmpty()) {
      childXs.add(drawDevice("nic", node, names(nics)));
    }
    return childXs;
  }

  private double drawNode(PcieNode node) {
    List<Double> childXs = drawChildren(node);
    double x = (childXs.getFirst() + childXs.getLast()) / 2;
    double y = rowY(depth(node));
    boolean isNumaNode = node.kind() == PcieNode.PcieNodeKind.NUMA_NODE;
    double forkY = y + ROW_HEIGHT - 11;
    for (double childX : childXs) {
      svg.elbow("pcie", x, y + 1, forkY, childX, y + ROW_HEIGHT);
    }
    if (isNumaNode) {
      double width = Math.min(2 * BOX_WIDTH, childXs.getLast() - childXs.getFirst() + BOX_WIDTH);
      String name = node.id().isEmpty() ? "CPU" : "NUMA " + node.id();
      svg.box("numa", x, y, width, name, node.cores().isEmpty() ? "cores ?" : node.cores());
    } else if (node.kind() == PcieNode.PcieNodeKind.SWITCH) {
      svg.box("hub", x, y, BOX_WIDTH, "PCIe switch", node.id().replaceFirst("^.{4}:", ""));
    } else {
      svg.box("hub", x, y, BOX_WIDTH, "host", "bridge");
    }
    return x;
  }

  private double drawDevice(String style, PcieNode parent, List<String> lines) {
    double x = Svg.MARGIN + BOX_WIDTH / 2 + COLUMN_WIDTH * columns++;
    double from =
        parent.kind() == PcieNode.PcieNodeKind.MACHINE
            ? top + Svg.height(2) / 2
            : rowY(depth(parent) + 1);
    svg.elbow("pcie", x, from, deviceTop, x, deviceTop);
    svg.box(style, x, deviceTop, BOX_WIDTH, lines.toArray(String[]::new));
    return x;
  }

  private static List<String> names(List<Nic> nics) {
    List<String> names = new ArrayList<>(nics.stream().map(Nic::name).distinct().toList());
    int count = names.size();
    if (count > MAX_NAMES) {
      names.subList(MAX_NAMES - 1, count).clear();
      names.add("+" + (count - names.size()) + " more");
    }
    return names;
  }

  /** Returns a node's depth, which is 0 for a NUMA node. */
  private static int depth(PcieNode node) {
    return node.pathToRoot().size() - 2;
  }

  private double rowY(int depth) {
    return top + ROW_HEIGHT * depth;
  }
}
