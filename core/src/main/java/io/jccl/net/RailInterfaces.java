package io.jccl.net;

import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.net.NearestAdapters.AdapterCandidate;
import io.jccl.settings.InterfaceNames;
import io.jccl.settings.InterfaceNames.NamePattern;
import io.jccl.settings.Settings;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Chooses the network interfaces at which a rank receives data by TCP. */
public final class RailInterfaces {
  private static final Path INTERFACES = Path.of("/sys/class/net");

  private RailInterfaces() {}

  /**
   * Returns the nearest of the fastest interfaces that {@code NCCL_SOCKET_IFNAME} selects. Unless
   * that gives {@link #rails}, data takes the route of the control connections, to the address
   * {@code control}. The result then has only that interface's rate.
   */
  public static NearestAdapters nearest(
      Settings settings, InetAddress control, @Nullable String gpuBusId) {
    List<NetInterface> selected = InterfaceSelector.forData(settings);
    List<NetInterface> rails = rails(selected, control, settings, INTERFACES);
    if (!rails.isEmpty()) {
      return nearest(rails, settings, gpuBusId);
    }
    int megabits =
        selected.stream()
            .filter(nic -> nic.address().equals(control))
            .mapToInt(nic -> reportedMegabits(nic.name()))
            .findFirst()
            .orElse(0);
    return new NearestAdapters(List.of(), 0, megabits);
  }

  /**
   * Returns the selected interfaces that may be rails. A list that only excludes names also lets
   * tunnels and bridges through. It then counts only hardware that is as fast as the interface of
   * the address {@code control}, and bonds and VLANs that are faster. It gives none unless together
   * they are faster than that interface.
   *
   * @param interfaces the folder in which Linux describes the interfaces
   */
  static List<NetInterface> rails(
      List<NetInterface> selected, InetAddress control, Settings settings, Path interfaces) {
    Optional<InterfaceNames> names = settings.find(Settings.SOCKET_IFNAME);
    if (names.isEmpty() || selected.size() < 2) {
      return List.of();
    } else if (!names.get().entries().stream().allMatch(NamePattern::excluded)) {
      return selected;
    }
    Topology topology = Topology.detect(settings);
    int controlMegabits =
        selected.stream()
            .filter(each -> each.address().equals(control))
            .mapToInt(each -> candidate(each, topology).megabits())
            .findFirst()
            .orElse(0);
    Predicate<NetInterface> isRail =
        each -> {
          int megabits = candidate(each, topology).megabits();
          return topology.nicOfInterface(each.name()).filter(nic -> !nic.virtual()).isPresent()
              ? megabits >= controlMegabits
              : megabits > controlMegabits
                  && isBondOrVlan(interfaces.resolve(each.name()), selected);
        };
    List<NetInterface> rails = selected.stream().filter(isRail).toList();
    boolean addsBandwidth =
        rails.stream().mapToInt(each -> candidate(each, topology).megabits()).sum()
            > controlMegabits;
    // An interface with no rate, as in many virtual machines, may be faster than all the others.
    return controlMegabits > 0 && addsBandwidth ? rails : List.of();
  }

  /** A VLAN of an interface that is itself selected does not count, since it adds no bandwidth. */
  private static boolean isBondOrVlan(Path folder, List<NetInterface> selected) {
    if (selected.stream().anyMatch(each -> Files.exists(folder.resolve("lower_" + each.name())))) {
      return false;
    }
    try {
      List<String> lines = Files.readAllLines(folder.resolve("uevent"));
      return lines.contains("DEVTYPE=bond") || lines.contains("DEVTYPE=vlan");
    } catch (IOException e) {
      return false;
    }
  }

  static NearestAdapters nearest(
      List<NetInterface> selected, Settings settings, @Nullable String gpuBusId) {
    List<AdapterCandidate> all =
        selected.stream()
            .sorted(Comparator.comparing(NetInterface::name))
            .map(nic -> candidate(nic, Topology.detect(settings)))
            .toList();
    // A slow interface beside fast ones is taken for a management interface, and so is one with no
    // rate.
    int fastest = all.stream().mapToInt(AdapterCandidate::megabits).max().orElseThrow();
    return NearestAdapters.among(
        all.stream().filter(each -> each.megabits() == fastest).toList(), settings, gpuBusId);
  }

  private static AdapterCandidate candidate(NetInterface nic, Topology topology) {
    // The topology has the rates of NCCL_TOPO_FILE, but no bonds or VLANs.
    int megabits = topology.nicOfInterface(nic.name()).map(Nic::megabits).orElse(0);
    return new AdapterCandidate(
        nic.address().getHostAddress().replaceFirst("%.*", ""),
        megabits > 0 ? megabits : reportedMegabits(nic.name()),
        within -> within.nicOfInterface(nic.name()));
  }

  private static int reportedMegabits(String name) {
    try {
      Path speed = INTERFACES.resolve(name, "speed");
      return Math.max(0, Integer.parseInt(Files.readString(speed).strip()));
    } catch (IOException | NumberFormatException e) {
      return 0; // Loopback and many virtual interfaces have no rate.
    }
  }
}
