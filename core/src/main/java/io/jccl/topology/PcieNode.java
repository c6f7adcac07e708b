package io.jccl.topology;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** An inner node of the PCIe tree. Two are equal only if they are the same. */
public final class PcieNode {
  /** From the root down. */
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

  /** A NUMA node of this machine; its number is negative and its cores empty if unknown. */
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

  /** A NUMA node's number or a switch's bus id; empty if unknown. */
  public String id() {
    return id;
  }

  public PcieLink uplink() {
    return uplink;
  }

  /** The nearest cores, as in {@code 0-19,40-59}; empty if unknown. */
  public String cores() {
    return cores;
  }

  /** The number of the NUMA node that this is or belongs to. */
  public Optional<Integer> numa() {
    return lineage().stream()
        .filter(node -> node.kind == Kind.NUMA_NODE && !node.id.isEmpty())
        .map(node -> Integer.valueOf(node.id))
        .findFirst();
  }

  /** This hub and those above it, up to the machine. */
  public List<PcieNode> lineage() {
    List<PcieNode> nodes = new ArrayList<>();
    for (PcieNode node = this; node != null; node = node.parent) {
      nodes.add(node);
    }
    return nodes;
  }

  /** The lowest hub that this and another of its machine are both under. */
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
