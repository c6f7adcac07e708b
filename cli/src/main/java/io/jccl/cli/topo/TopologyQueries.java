package io.jccl.cli.topo;

import static java.util.Comparator.comparing;

import io.jccl.topology.Bandwidth;
import io.jccl.topology.ChannelSearch;
import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.PcieDevice;
import io.jccl.topology.Topology;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/** The queries on a topology that {@code jccl topo} and {@code jccl explain} share. */
public final class TopologyQueries {
  private TopologyQueries() {}

  /**
   * Returns the NICs that tie for nearest to a GPU, fastest first, leaving out those that are down.
   * At any distance, a physical NIC beats a virtual one, and an RDMA port beats a plain interface.
   */
  public static List<Nic> nearestNics(Topology topology, Gpu gpu) {
    List<PcieDevice> devices = topology.devices();
    int from = devices.indexOf(gpu);
    List<Nic> up = topology.nics().stream().filter(nic -> !nic.isDown()).toList();
    Comparator<Nic> order =
        comparing(Nic::virtual)
            .thenComparing(nic -> !nic.isRdma())
            .thenComparing(nic -> topology.route(from, devices.indexOf(nic)));
    return up.stream().min(order).stream()
        .flatMap(best -> up.stream().filter(nic -> order.compare(nic, best) == 0))
        .sorted(comparing(nic -> -nic.megabits()))
        .toList();
  }

  /**
   * Returns the bandwidth of the best rings through the GPUs with these indices. It is empty for
   * fewer than two GPUs, or if the topology does not say whether there are NVLinks.
   */
  public static Optional<Bandwidth> ringBandwidth(Topology topology, List<Integer> gpus) {
    return topology.knowsNvLinks()
        ? ChannelSearch.rings(topology, gpus).bandwidth()
        : Optional.empty();
  }
}
