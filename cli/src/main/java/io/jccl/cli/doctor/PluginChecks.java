package io.jccl.cli.doctor;

import io.jccl.os.NetDevice;
import io.jccl.plugin.PluginSearch;
import io.jccl.plugin.StartedPlugin;
import java.util.ArrayList;
import java.util.List;

/** Reports the network plug-in and its devices, or why it cannot be used. */
final class PluginChecks {
  private static final String ID = "net-plugin";

  private PluginChecks() {}

  static List<Check> of(PluginSearch search) {
    List<Check> checks = new ArrayList<>();
    StartedPlugin plugin = search.plugin();
    if (plugin != null) {
      checks.add(Check.ok(ID, plugin.library() + " has started, and is used between machines"));
      for (NetDevice device : plugin.devices()) {
        checks.add(Check.info(ID, device.toString()));
      }
    }
    String fix = "correct NCCL_NET, NCCL_NET_PLUGIN or LD_LIBRARY_PATH, or the plug-in's set-up";
    for (String problem : search.problems()) {
      if (plugin != null) {
        checks.add(Check.info(ID, problem));
      } else {
        checks.add(
            search.isFatal() ? Check.error(ID, problem, fix) : Check.warning(ID, problem, fix));
      }
    }
    return checks;
  }
}
