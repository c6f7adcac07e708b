package io.jccl.cli.topo;

import io.jccl.cuda.GpuDevice;
import io.jccl.plugin.PluginSearch;
import io.jccl.plugin.StartedPlugin;
import io.jccl.rdma.PortSelector;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.List;
import java.util.stream.Stream;

/** Describes how a job that is started on this machine would reach other machines. */
public final class NetworkPath {
  private NetworkPath() {}

  /** Returns one sentence on the transport, and one for each problem with RDMA. */
  public static List<String> of(Settings settings) {
    StartedPlugin plugin =
        PluginSearch.run(settings, new Log(settings, -1), () -> GpuDevice.makeAnyCurrent(0))
            .plugin();
    if (plugin != null) {
      return List.of("Between machines: the network plug-in " + plugin.library() + ".");
    }
    PortSelector ports = PortSelector.tested(settings);
    return Stream.concat(
            Stream.of("Between machines: " + path(ports, settings) + "."),
            ports.problems().stream().map(problem -> "RDMA: " + problem + "."))
        .toList();
  }

  private static String path(PortSelector ports, Settings settings) {
    if (!ports.chosen().isEmpty()) {
      return "RDMA on " + Phrases.join(ports.chosen(), ", ");
    }
    if (PortSelector.isMandatory(settings)) {
      return "no path, since NCCL_NET=IB rules out TCP";
    }
    return "TCP, since "
        + PortSelector.disablingSetting(settings)
            .map(veto -> veto + " is set")
            .orElse("there is no usable RDMA port");
  }
}
