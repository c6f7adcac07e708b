package io.jccl.topology;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** An inner node of the PCIe tree. Two are equal only if they are the same. */
public final class Hub {
  /** From the root down. */
  public enum Kind {
    MACHINE,
    NUMA_NODE,
    HOST_BRIDGE,
    SWITCH
  }

  private final @Nullable Hub parent;
  private final Kind kind;
  private final String id;
  private final Pcie uplink;
  private final String cores;

  private Hub(@Nullable Hub parent, Kind kind, String id, Pcie uplink, String cores) {
    this.parent = parent;
    this.kind = kind;
    this.id = id;
    this.uplink = uplink;
    this.cores = cores;
  }

  static Hub machine() {
    return new Hub(null, Kind.MACHINE, "", Pcie.UNKNOWN, "");
  }

  /** A NUMA node of this machine; its number is negative and its cores empty if unknown. */
  Hub numaNode(int number, String cores) {
    return new Hub(this, Kind.NUMA_NODE, number < 0 ? "" : "" + number, Pcie.UNKNOWN, cores);
  }

  Hub child(Kind kind, String busId, Pcie uplink) {
    return new Hub(this, kind, busId, uplink, cores);
  }

  public Kind kind() {
    return kind;
  }

  /** A NUMA node's number or a switch's bus id; empty if unknown. */
  public String id() {
    return id;
  }

  public Pcie uplink() {
    return uplink;
  }

  /** The nearest cores, as in {@code 0-19,40-59}; empty if unknown. */
  public String cores() {
    return cores;
  }

  /** The number of the NUMA node that this is or belongs to. */
  public Optional<Integer> numa() {
    return lineage().stream()
        .filter(hub -> hub.kind == Kind.NUMA_NODE && !hub.id.isEmpty())
        .map(hub -> Integer.valueOf(hub.id))
        .findFirst();
  }

  /** This hub and those above it, up to the machine. */
  public List<Hub> lineage() {
    List<Hub> hubs = new ArrayList<>();
    for (Hub hub = this; hub != null; hub = hub.parent) {
      hubs.add(hub);
    }
    return hubs;
  }

  /** The lowest hub that this and another of its machine are both under. */
  Hub meet(Hub other) {
    List<Hub> common = lineage();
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
