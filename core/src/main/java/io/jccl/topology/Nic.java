package io.jccl.topology;

/**
 * A port of an RDMA device, or a network interface.
 *
 * @param name such as {@code mlx5_0} or {@code eth0}; the label if the name is unknown
 * @param port the RDMA port number, from 1; 0 for an interface, or if unknown
 * @param megabits the speed in megabits per second; 0 if unknown
 * @param state as Linux reports it, such as {@code ACTIVE}, {@code UP} or {@code DOWN}; empty if
 *     unknown
 * @param virtual whether it has no PCI device, like a bridge or a tunnel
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

  /** Whether the NIC is known to be down. An unknown state counts as up. */
  public boolean isDown() {
    return !state.matches("|ACTIVE|UP");
  }
}
