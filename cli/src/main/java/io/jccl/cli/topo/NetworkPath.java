package io.jccl.cli.topo;

import io.jccl.rdma.Ports;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.stream.Stream;

/** How a job that is started here would reach other machines. */
public final class NetworkPath {
  private NetworkPath() {}

  /** A sentence on the path, and one on each thing that is wrong with RDMA. */
  public static List<String> of(Settings settings) {
    Ports ports = Ports.tried(settings);
    return Stream.concat(
            Stream.of("Between machines: " + path(ports, settings) + "."),
            ports.problems().stream().map(problem -> "RDMA: " + problem + "."))
        .toList();
  }

  private static String path(Ports ports, Settings settings) {
    if (!ports.chosen().isEmpty()) {
      return "RDMA on " + Words.join(ports.chosen(), ", ");
    }
    if (Ports.isMandatory(settings)) {
      return "no path, since NCCL_NET=IB rules out TCP";
    }
    return "TCP, since "
        + Ports.veto(settings).map(veto -> veto + " is set").orElse("there is no usable RDMA port");
  }
}
