package io.jccl.cli.topo;

import io.jccl.cli.topo.SmiMatrix.Row;
import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.PcieDevice;
import io.jccl.topology.PcieLink;
import io.jccl.topology.PcieNode;
import io.jccl.topology.Route;
import io.jccl.topology.Route.RouteKind;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.IntSummaryStatistics;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;

/**
 * Infers the PCIe tree and the NVSwitches from a matrix of paths. The matrix hides the PCIe path of
 * a pair that has NVLink, so such GPUs share a parent node only if a third device or their CPU
 * affinity shows it.
 */
final class SmiTree {
  /**
   * No GPU has more NVLinks. A row with a larger sum counts the same links for several peers, so
   * they lead to a switch.
   */
  private static final int MAX_NVLINKS = 18;

  /**
   * The most NVLinks that a pair has on a baseboard that connects three or more GPUs without a
   * switch.
   */
  private static final int MAX_DIRECT_NVLINKS = 6;

  private final List<Row> rows;
  private final PcieNode[] nodes;

  private SmiTree(List<Row> rows) {
    this.rows = rows;
    nodes = new PcieNode[rows.size()];
  }

  static Topology topology(List<Row> rows, List<String> notes) {
    SmiTree tree = new SmiTree(rows);
    List<Integer> order =
        IntStream.range(0, rows.size())
            .boxed()
            .sorted(Comparator.comparing(i -> !rows.get(i).isGpu()))
            .toList();
    tree.buildNumaNodes(order);
    if (rows.stream().map(SmiTree::nvLinks).anyMatch(SmiTree::isAmbiguous)) {
      notes.add(
          "NV6 is assumed to mean direct links, as on H100 boards. If these are V100s on"
              + " NVSwitches, each has 6 links in all.");
    }
    Route[][] routes =
        order.stream()
            .map(a -> order.stream().map(b -> tree.route(a, b)).toArray(Route[]::new))
            .toArray(Route[][]::new);
    return new Topology(order.stream().map(tree::device).toList(), routes, true, List.of(), notes);
  }

  private void buildNumaNodes(List<Integer> all) {
    PcieNode machine = PcieNode.machine();
    List<List<Integer>> linked = connectedComponents(all, (a, b) -> isWithin(a, b, RouteKind.NODE));
    for (List<List<Integer>> parts : connectedComponents(linked, this::shareCores)) {
      List<Integer> members = parts.stream().flatMap(List::stream).toList();
      Row first = rows.get(members.getFirst());
      buildSubtree(members, machine.numaNode(first.numa(), first.cores()), RouteKind.PHB);
    }
  }

  private boolean shareCores(List<Integer> some, List<Integer> others) {
    String cores = rows.get(some.getFirst()).cores();
    return !cores.isEmpty()
        && cores.equals(rows.get(others.getFirst()).cores())
        && some.stream()
            .allMatch(a -> others.stream().allMatch(b -> route(a, b).kind() != RouteKind.SYS));
  }

  /**
   * Groups the devices that are within {@code kind} of each other, adds a tree node for each group
   * that has a pair at exactly that distance, and recurses with the next nearer path type.
   */
  private void buildSubtree(List<Integer> members, PcieNode parent, RouteKind kind) {
    for (List<Integer> group : connectedComponents(members, (a, b) -> isWithin(a, b, kind))) {
      boolean needed =
          group.stream().anyMatch(a -> group.stream().anyMatch(b -> route(a, b).kind() == kind));
      PcieNode.PcieNodeKind type =
          kind == RouteKind.PHB ? PcieNode.PcieNodeKind.HOST_BRIDGE : PcieNode.PcieNodeKind.SWITCH;
      PcieNode node = needed ? parent.child(type, "", PcieLink.UNKNOWN) : parent;
      if (kind == RouteKind.PIX) {
        group.forEach(member -> nodes[member] = node);
      } else {
        buildSubtree(group, node, kind == RouteKind.PHB ? RouteKind.PXB : RouteKind.PIX);
      }
    }
  }

  /** Returns the connected components, each starting with its earliest member. */
  private static <T> List<List<T>> connectedComponents(
      List<T> members, BiPredicate<T, T> isConnected) {
    List<List<T>> groups = new ArrayList<>();
    List<T> remaining = new ArrayList<>(members);
    while (!remaining.isEmpty()) {
      List<T> group = new ArrayList<>(List.of(remaining.removeFirst()));
      for (int i = 0; i < group.size(); i++) {
        T member = group.get(i);
        remaining.removeIf(other -> isConnected.test(member, other) && group.add(other));
      }
      groups.add(group);
    }
    return groups;
  }

  private boolean isWithin(int a, int b, RouteKind farthest) {
    return !route(a, b).isNvLink() && route(a, b).kind().compareTo(farthest) <= 0;
  }

  private Route route(int a, int b) {
    return rows.get(a).routes().get(b);
  }

  private PcieDevice device(int index) {
    Row row = rows.get(index);
    if (!row.isGpu()) {
      return new Nic(row.label(), row.name(), "", nodes[index], PcieLink.UNKNOWN, 0, 0, "", false);
    }
    IntSummaryStatistics links = nvLinks(row);
    boolean switched =
        links.getCount() > 1
            && (links.getSum() > MAX_NVLINKS || links.getMax() > MAX_DIRECT_NVLINKS);
    int number = Integer.parseInt(row.label().substring("GPU".length()));
    return new Gpu(
        number, "", nodes[index], PcieLink.UNKNOWN, "", 0, switched ? links.getMax() : 0);
  }

  private static IntSummaryStatistics nvLinks(Row row) {
    return row.routes().stream()
        .filter(Route::isNvLink)
        .mapToInt(Route::nvLinks)
        .summaryStatistics();
  }

  private static boolean isAmbiguous(IntSummaryStatistics links) {
    return links.getCount() > 1
        && links.getMin() == MAX_DIRECT_NVLINKS
        && links.getSum() <= MAX_NVLINKS;
  }
}
