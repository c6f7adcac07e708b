package io.jccl.rdma;

import io.jccl.os.Affinity;
import io.jccl.os.RdmaPort;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Computes how far a port is from a rank's GPU or, without a GPU, from the rank's cores. */
final class PortDistance {
  private PortDistance() {}

  /** Returns the type of the path to a port. An unknown path counts as the farthest. */
  static PathType of(RdmaPort port, Settings settings, @Nullable String gpuBusId) {
    Topology topology = Topology.detect(settings);
    Optional<Nic> nic =
        topology.nics().stream().filter(each -> each.name().equals(port.device())).findFirst();
    if (gpuBusId != null) {
      return nic.flatMap(found -> topology.pathType(gpuBusId, found.busId())).orElse(PathType.SYS);
    }
    boolean near =
        nic.flatMap(found -> found.node().numa()).filter(PortDistance::runsOn).isPresent();
    return near ? PathType.PHB : PathType.SYS;
  }

  private static boolean runsOn(int numaNode) {
    Path node = Path.of("/sys/devices/system/node/node" + numaNode);
    return Affinity.get().stream().anyMatch(core -> Files.exists(node.resolve("cpu" + core)));
  }
}
