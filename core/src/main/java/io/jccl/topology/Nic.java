package io.jccl.topology;

/**
 * A port of an RDMA device, or a network interface.
 *
 * @param name such as {@code mlx5_0} or {@code eth0}; the label if the source gives none
 * @param port from 1 for RDMA; 0 for an interface, or if unknown
 * @param megabits a second; 0 if unknown
 * @param state as Linux has it, such as {@code ACTIVE}, {@code UP} or {@code DOWN}; empty if
 *     unknown
 * @param virtual whether it is on no PCI device, as a bridge or a tunnel is
 */
public record Nic(
    String label,
    String name,
    String busId,
    PcieNode node,
    PcieLink pcie,
    int port,
    int megabits,
    String state,
    boolean virtual)
    implements PcieDevice {
  public boolean isRdma() {
    return port > 0;
  }

  /** Whether it is known to carry nothing. */
  public boolean isDown() {
    return !state.matches("|ACTIVE|UP");
  }
}
