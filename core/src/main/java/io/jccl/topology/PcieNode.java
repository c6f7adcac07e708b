package io.jccl.topology;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** An inner node of the PCIe tree. Nodes are compared by identity. */
public final class PcieNode {
  /** The levels of the tree, from the root down. */
  public enum PcieNodeKind {
    MACHINE,
    NUMA_NODE,
    HOST_BRIDGE,
    SWITCH
  }

  private final @Nullable PcieNode parent;
  private final PcieNodeKind kind;
  private final String id;
  private final PcieLink uplink;
  private final String cores;

  private PcieNode(
      @Nullable PcieNode parent, PcieNodeKind kind, String id, PcieLink uplink, String cores) {
    this.parent = parent;
    this.kind = kind;
    this.id = id;
    this.uplink = uplink;
    this.cores = cores;
  }

  public static PcieNode machine() {
    return new PcieNode(null, PcieNodeKind.MACHINE, "", PcieLink.UNKNOWN, "");
  }

  /**
   * Creates a NUMA node under this root. A negative number or an empty list of cores means unknown.
   */
  public PcieNode numaNode(int number, String cores) {
    return new PcieNode(
        this, PcieNodeKind.NUMA_NODE, number < 0 ? "" : "" + number, PcieLink.UNKNOWN, cores);
  }

  public PcieNode child(PcieNodeKind kind, String busId, PcieLink uplink) {
    return new PcieNode(this, kind, busId, uplink, cores);
  }

  public PcieNodeKind kind() {
    return kind;
  }

  /** Returns a NUMA node's number or a switch's bus id; empty if unknown. */
  public String id() {
    return id;
  }

  public PcieLink uplink() {
    return uplink;
  }

  /** Returns the nearest cores, such as {@code 0-19,40-59}; empty if unknown. */
  public String cores() {
    return cores;
  }

  /** Returns the number of the NUMA node that is, or lies above, this node. */
  public Optional<Integer> numa() {
    return pathToRoot().stream()
        .filter(node -> node.kind == PcieNodeKind.NUMA_NODE && !node.id.isEmpty())
        .map(node -> Integer.valueOf(node.id))
        .findFirst();
  }

  /** Returns this node and its ancestors, ending with the machine. */
  public List<PcieNode> pathToRoot() {
    List<PcieNode> nodes = new ArrayList<>();
    for (PcieNode node = this; node != null; node = node.parent) {
      nodes.add(node);
    }
    return nodes;
  }

  /** Returns the lowest common ancestor of this node and another node of the same machine. */
  PcieNode commonAncestor(PcieNode other) {
    List<PcieNode> common = pathToRoot();
    common.retainAll(other.pathToRoot());
    return common.getFirst();
  }

  @Override
  public String toString() {
    String noun =
        switch (kind) {
          case MACHINE -> "machine";
          case NUMA_NODE -> "NUMA node";
          case HOST_BRIDGE -> "host bridge";
          case SWITCH -> "PCIe switch";
        };
    return (noun + " " + id).strip();
  }
}
