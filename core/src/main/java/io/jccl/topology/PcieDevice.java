package io.jccl.topology;

/** A GPU or NIC, which is a leaf of the PCIe tree. */
public sealed interface PcieDevice permits Gpu, Nic {
  /**
   * Returns the device's heading in the matrix of {@code nvidia-smi topo -m}, such as {@code GPU0}
   * or {@code NIC3}.
   */
  String label();

  /** Returns the PCI address in Linux's format; empty if the device has none or it is unknown. */
  String busId();

  /** Returns the node of the PCIe tree that the device is plugged into. */
  PcieNode node();

  /** Returns the link between the device and its {@link #node}. */
  PcieLink pcie();
}
