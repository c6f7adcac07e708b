package io.jccl.rdma;

import io.jccl.os.RdmaPort;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Finds a port in the machine's topology, and computes how far it is from a GPU. */
final class PortDistance {
  private PortDistance() {}

  /** Returns the type of the path to a port. An unknown path counts as the farthest. */
  static PathType of(RdmaPort port, Settings settings, @Nullable String gpuBusId) {
    Topology topology = Topology.detect(settings);
    return Optional.ofNullable(gpuBusId)
        .flatMap(gpu -> nicOf(port, topology).flatMap(nic -> topology.pathType(gpu, nic.busId())))
        .orElse(PathType.SYS);
  }

  static Optional<Nic> nicOf(RdmaPort port, Topology topology) {
    return topology.nics().stream().filter(nic -> nic.name().equals(port.device())).findFirst();
  }
}
