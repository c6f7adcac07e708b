package io.jccl.cli.doctor;

import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/** Checks the network interfaces through which other machines would reach this one. */
final class NetworkChecks {
  private static final String ID = "interfaces";
  private static final int MAX_LISTED = 8;

  private NetworkChecks() {}

  static Check interfaces(Settings settings) {
    List<NetInterface> nics;
    try {
      nics = InterfaceSelector.usable(settings);
    } catch (JcclException e) {
      return Check.error(ID, e, "set NCCL_SOCKET_IFNAME to an interface that is up, or unset it");
    }
    String names =
        nics.stream().limit(MAX_LISTED).map(NetworkChecks::describe).collect(joining(", "));
    if (nics.stream().allMatch(nic -> nic.address().isLoopbackAddress())) {
      String cause = settings.isSet(Settings.SOCKET_IFNAME) ? "NCCL_SOCKET_IFNAME leaves " : "";
      return Check.info(ID, cause + "only " + names + ", so a job cannot span machines");
    }
    return Check.ok(ID, nics.size() > 1 ? "best first: " + names : names);
  }

  private static String describe(NetInterface nic) {
    return nic.name()
        + megabits(nic.name())
            .map(rate -> BigDecimal.valueOf(rate, 3).stripTrailingZeros().toPlainString())
            .map(rate -> " (" + rate + " Gb/s)")
            .orElse("");
  }

  /** Returns an interface's negotiated speed in Mbit/s. Most virtual interfaces report none. */
  static Optional<Integer> megabits(String name) {
    try {
      String speed = Files.readString(Path.of("/sys/class/net", name, "speed"));
      return Optional.of(Integer.parseInt(speed.strip())).filter(rate -> rate > 0);
    } catch (IOException | NumberFormatException unknown) {
      return Optional.empty();
    }
  }
}
