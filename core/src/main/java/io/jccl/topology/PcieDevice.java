package io.jccl.topology;

/** A leaf of the PCIe tree. */
public sealed interface PcieDevice permits Gpu, Nic {
  /** Its heading in the matrix, such as {@code GPU0} or {@code NIC3}. */
  String label();

  /** As Linux spells it; empty if it has none, or the source does not say. */
  String busId();

  /** What it is plugged into. */
  PcieNode node();

  /** Its link to that. */
  PcieLink pcie();
}
