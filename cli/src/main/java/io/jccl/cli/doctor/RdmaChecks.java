package io.jccl.cli.doctor;

import io.jccl.os.RdmaPort;
import io.jccl.rdma.PortSelector;
import io.jccl.rdma.SelectedPort;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Reports the RDMA ports, their rates, and whether a job would use them. */
final class RdmaChecks {
  private static final String ID = "rdma";

  private RdmaChecks() {}

  static List<Check> of(PortSelector ports, Settings settings) {
    List<Check> checks = new ArrayList<>();
    for (RdmaPort port : ports.all()) {
      checks.add(
          ports.chosen().stream().map(SelectedPort::port).anyMatch(port::equals)
              ? Check.ok(ID, port + " passed a test write, and is used")
              : Check.info(
                  ID, port + (port.isActive() ? " is not used for host memory" : " is not used")));
    }
    for (String problem : ports.problems()) {
      checks.add(problemCheck(problem, ports, settings));
    }
    Optional<String> disabledBy = PortSelector.disablingSetting(settings);
    if (disabledBy.isPresent() && ports.all().stream().anyMatch(RdmaPort::isActive)) {
      checks.add(
          Check.warning(
              ID, disabledBy.get() + " forces TCP between machines", SettingChecks.UNSET_FIX));
    }
    return checks.isEmpty()
        ? List.of(Check.info(ID, "no RDMA port; machines communicate over TCP"))
        : checks;
  }

  /**
   * Turns a port's problem into a warning or an error. The problem's text already says how to fix
   * it.
   */
  private static Check problemCheck(String problem, PortSelector ports, Settings settings) {
    if (!ports.chosen().isEmpty()) {
      return Check.warning(
          ID, problem, "fix the problem above, or list only working ports in NCCL_IB_HCA");
    }
    return PortSelector.isMandatory(settings)
        ? Check.error(
            ID,
            problem,
            "fix the problem above, or unset NCCL_NET=IB to allow TCP between machines")
        : Check.warning(
            ID,
            problem,
            "fix the problem above, or set NCCL_IB_DISABLE=1 to use TCP between machines");
  }
}
