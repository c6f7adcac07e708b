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
final class TreeDrawing {
  static final double BOX = 88;

  private static final double COLUMN = BOX + 10;
  private static final double ROW = 62;
  private static final int MOST_NAMES = 4;

  private final Svg svg;
  private final double top;
  private final List<PcieDevice> devices;
  private final double deviceTop;
  private final Map<Gpu, Double> places = new HashMap<>();
  private int columns;

  /** Draws the tree. Virtual interfaces are left out, unless there are no other NICs. */
  TreeDrawing(Svg svg, Topology topology, double top) {
    this.svg = svg;
    this.top = top;
    boolean hasReal = topology.nics().stream().anyMatch(nic -> !nic.virtual());
    devices =
        topology.devices().stream()
            .filter(device -> !(hasReal && device instanceof Nic nic && nic.virtual()))
            .toList();
    deviceTop = level(devices.stream().mapToInt(d -> depth(d.node())).max().orElse(0) + 1);
    if (!devices.isEmpty()) {
      List<Double> nodes = branches(devices.getFirst().node().lineage().getLast());
      for (int i = 1; i < nodes.size(); i++) {
        svg.line("sys", nodes.get(i - 1), top + Svg.height(2) / 2, nodes.get(i));
      }
    }
  }

  /** Returns the x coordinate of the middle of a GPU's box. */
  double x(Gpu gpu) {
    return places.getOrDefault(gpu, 0.0);
  }

  double gpuBottom() {
    return deviceTop + Svg.height(1);
  }

  /** Draws the children of a node, and returns their x coordinates. */
  private List<Double> branches(PcieNode node) {
    List<Double> branches = new ArrayList<>();
    List<PcieNode> drawn = new ArrayList<>();
    List<Nic> nics = new ArrayList<>();
    for (PcieDevice device : devices) {
      List<PcieNode> lineage = device.node().lineage();
      int steps = lineage.indexOf(node);
      if (steps > 0 && !drawn.contains(lineage.get(steps - 1))) {
        drawn.add(lineage.get(steps - 1));
        branches.add(hub(lineage.get(steps - 1)));
      } else if (steps == 0 && device instanceof Gpu gpu) {
        places.put(gpu, leaf("gpu", node, List.of(gpu.label())));
        branches.add(x(gpu));
      } else if (steps == 0 && device instanceof Nic nic) {
        nics.add(nic);
      }
    }
    if (!nics.isEmpty()) {
      branches.add(leaf("nic", node, names(nics)));
    }
    return branches;
  }

  private double hub(PcieNode node) {
    List<Double> branches = branches(node);
    double x = (branches.getFirst() + branches.getLast()) / 2;
    double y = level(depth(node));
    boolean isNode = node.kind() == PcieNode.Kind.NUMA_NODE;
    double fork = y + ROW - 11;
    for (double branch : branches) {
      svg.elbow("pcie", x, y + 1, fork, branch, y + ROW);
    }
    if (isNode) {
      double width = Math.min(2 * BOX, branches.getLast() - branches.getFirst() + BOX);
      String name = node.id().isEmpty() ? "CPU" : "NUMA " + node.id();
      svg.box("numa", x, y, width, name, node.cores().isEmpty() ? "cores ?" : node.cores());
    } else if (node.kind() == PcieNode.Kind.SWITCH) {
      svg.box("hub", x, y, BOX, "PCIe switch", node.id().replaceFirst("^.{4}:", ""));
    } else {
      svg.box("hub", x, y, BOX, "host", "bridge");
    }
    return x;
  }

  private double leaf(String style, PcieNode above, List<String> lines) {
    double x = Svg.MARGIN + BOX / 2 + COLUMN * columns++;
    double from =
        above.kind() == PcieNode.Kind.MACHINE ? top + Svg.height(2) / 2 : level(depth(above) + 1);
    svg.elbow("pcie", x, from, deviceTop, x, deviceTop);
    svg.box(style, x, deviceTop, BOX, lines.toArray(String[]::new));
    return x;
  }

  private static List<String> names(List<Nic> nics) {
    List<String> names = new ArrayList<>(nics.stream().map(Nic::name).distinct().toList());
    int count = names.size();
    if (count > MOST_NAMES) {
      names.subList(MOST_NAMES - 1, count).clear();
      names.add("+" + (count - names.size()) + " more");
    }
    return names;
  }

  /** Returns a node's depth, which is 0 for a NUMA node. */
  private static int depth(PcieNode node) {
    return node.lineage().size() - 2;
  }

  private double level(int depth) {
    return top + ROW * depth;
  }
}
