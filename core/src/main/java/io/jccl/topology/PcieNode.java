package io.jccl.topology;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** An inner node of the PCIe tree. Nodes are compared by identity. */
public final class PcieNode {
  /** The levels of the tree, from the root down. */
  public enum Kind {
    MACHINE,
    NUMA_NODE,
    HOST_BRIDGE,
    SWITCH
  }

  private final @Nullable PcieNode parent;
  private final Kind kind;
  private final String id;
  private final PcieLink uplink;
  private final String cores;

  private PcieNode(@Nullable PcieNode parent, Kind kind, String id, PcieLink uplink, String cores) {
    this.parent = parent;
    this.kind = kind;
    this.id = id;
    this.uplink = uplink;
    this.cores = cores;
  }

  public static PcieNode machine() {
    return new PcieNode(null, Kind.MACHINE, "", PcieLink.UNKNOWN, "");
  }

  /**
   * Creates a NUMA node under this root. A negative number or an empty list of cores means unknown.
   */
  public PcieNode numaNode(int number, String cores) {
    return new PcieNode(
        this, Kind.NUMA_NODE, number < 0 ? "" : "" + number, PcieLink.UNKNOWN, cores);
  }

  public PcieNode child(Kind kind, String busId, PcieLink uplink) {
    return new PcieNode(this, kind, busId, uplink, cores);
  }

  public Kind kind() {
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
    return lineage().stream()
        .filter(node -> node.kind == Kind.NUMA_NODE && !node.id.isEmpty())
        .map(node -> Integer.valueOf(node.id))
        .findFirst();
  }

  /** Returns this node and its ancestors, ending with the machine. */
  public List<PcieNode> lineage() {
    List<PcieNode> nodes = new ArrayList<>();
    for (PcieNode node = this; node != null; node = node.parent) {
      nodes.add(node);
    }
    return nodes;
  }

  /** Returns the lowest common ancestor of this node and another node of the same machine. */
  PcieNode meet(PcieNode other) {
    List<PcieNode> common = lineage();
    common.retainAll(other.lineage());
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
