package io.jccl.cli.doctor;

import io.jccl.os.RdmaPort;
import io.jccl.rdma.PortSelector;
import io.jccl.rdma.SelectedPort;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** The RDMA ports, their rates, and whether a job would use them. */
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
      checks.add(judge(problem, ports, settings));
    }
    Optional<String> veto = PortSelector.veto(settings);
    if (veto.isPresent() && ports.all().stream().anyMatch(RdmaPort::isActive)) {
      checks.add(
          Check.warning(ID, veto.get() + " makes machines talk by TCP", SettingChecks.UNSET));
    }
    return checks.isEmpty() ? List.of(Check.info(ID, "no port; machines talk by TCP")) : checks;
  }

  /** A problem's own words say how to mend it. */
  private static Check judge(String problem, PortSelector ports, Settings settings) {
    if (!ports.chosen().isEmpty()) {
      return Check.warning(ID, problem, "do so, or name only working ports in NCCL_IB_HCA");
    }
    return PortSelector.isMandatory(settings)
        ? Check.error(ID, problem, "do so, or unset NCCL_NET=IB to let machines talk by TCP")
        : Check.warning(ID, problem, "do so, or accept TCP between machines by NCCL_IB_DISABLE=1");
  }
}
