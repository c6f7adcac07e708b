package io.jccl.rdma;

import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.net.NearestAdapters;
import io.jccl.net.NearestAdapters.AdapterCandidate;
import io.jccl.os.RdmaDevice;
import io.jccl.os.RdmaPort;
import io.jccl.os.RdmaPort.Gid;
import io.jccl.settings.AdapterNames;
import io.jccl.settings.InterfaceNames.NamePattern;
import io.jccl.settings.NetType;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Lists this machine's RDMA ports, and selects those that a rank uses.
 *
 * @param usable the ports of all rails, any of which may carry one of the rank's links
 * @param nearest those usable ports that are nearest to the rank
 * @param problems what is wrong, each with its fix; empty if RDMA is absent and was not requested
 */
public record PortSelector(
    List<RdmaPort> all, List<SelectedPort> usable, NearestAdapters nearest, List<String> problems) {
  /**
   * Selects ports for a report. It lists all ports, even if RDMA is off, and chooses only those
   * that pass a self-test.
   */
  public static PortSelector tested(Settings settings) {
    PortSelector found = of(settings, null);
    if (disablingSetting(settings).isPresent()) {
      return new PortSelector(
          list(new ArrayList<>(), _ -> true), List.of(), NearestAdapters.NONE, found.problems);
    }
    List<String> problems = new ArrayList<>(found.problems);
    List<SelectedPort> working = new ArrayList<>();
    for (SelectedPort selected : found.usable) {
      try (Adapter _ = new Adapter(selected, settings)) {
        working.add(selected);
      } catch (JcclException e) {
        problems.add(String.valueOf(e.getMessage()));
      }
    }
    return new PortSelector(found.all, working, nearest(working, settings, null), problems);
  }

  /** Returns the usable ports that are nearest to the rank. */
  public List<SelectedPort> chosen() {
    return usable.stream().filter(each -> nearest.names().contains(each.port().name())).toList();
  }

  /** Returns the setting that turns RDMA off, if any does. */
  public static Optional<String> disablingSetting(Settings settings) {
    if (settings.get(Settings.IB_DISABLE)) {
      return Optional.of("NCCL_IB_DISABLE=1");
    }
    return settings.find(Settings.NET).filter(NetType.SOCKET::equals).map(_ -> "NCCL_NET=Socket");
  }

  public static boolean isMandatory(Settings settings) {
    return settings.find(Settings.NET).equals(Optional.of(NetType.IB));
  }

  /** Selects ports for a rank, which may have a GPU, without testing them. */
  public static PortSelector of(Settings settings, @Nullable String gpuBusId) {
    Optional<String> disablingSetting = disablingSetting(settings);
    if (disablingSetting.isPresent()) {
      List<String> conflict =
          List.of(disablingSetting.get() + " turns RDMA off; unset it, or NCCL_NET");
      return new PortSelector(
          List.of(), List.of(), NearestAdapters.NONE, isMandatory(settings) ? conflict : List.of());
    }
    List<String> problems = new ArrayList<>();
    Optional<AdapterNames> names = settings.find(Settings.IB_HCA);
    List<RdmaPort> all =
        list(problems, device -> names.map(n -> n.allowsAnyPort(device)).orElse(true));
    List<RdmaPort> allowed =
        all.stream()
            .filter(port -> names.map(n -> n.allows(port.device(), port.number())).orElse(true))
            .toList();
    names.ifPresent(given -> checkNames(settings, given, all, problems));
    boolean named = names.isPresent() && !names.get().included().isEmpty();
    Map<RdmaPort, String> portProblems = new LinkedHashMap<>();
    List<SelectedPort> usable =
        allowed.stream().flatMap(p -> select(p, settings, portProblems).stream()).toList();
    if (!usable.isEmpty()) {
      portProblems
          .keySet()
          .removeIf(port -> names.isEmpty() || isRedundant(port, names.get(), usable));
    }
    problems.addAll(portProblems.values());
    if (!portProblems.isEmpty() && all.size() > allowed.size()) {
      problems.add(inventory(all));
    }
    if (usable.isEmpty() && problems.isEmpty() && isMandatory(settings)) {
      problems.add("no RDMA port can be used: " + inventory(all) + "; install or allow one");
    }
    List<SelectedPort> best = best(usable, named);
    return new PortSelector(all, best, nearest(best, settings, gpuBusId), problems);
  }

  /**
   * Returns whether each {@code NCCL_IB_HCA} entry that matches this port, such as a prefix, also
   * matches another port that works.
   */
  private static boolean isRedundant(RdmaPort port, AdapterNames names, List<SelectedPort> usable) {
    return names.included().stream()
        .filter(entry -> names.matches(entry, port))
        .allMatch(entry -> usable.stream().anyMatch(each -> names.matches(entry, each.port())));
  }

  /** Lists all ports. A device that cannot be opened is a problem only if it {@code matters}. */
  private static List<RdmaPort> list(List<String> problems, Predicate<String> matters) {
    List<RdmaPort> ports = new ArrayList<>();
    for (String name : RdmaDevice.names()) {
      try (RdmaDevice device = RdmaDevice.open(name)) {
        ports.addAll(device.ports());
      } catch (JcclException e) {
        if (matters.test(name) && !problems.contains(e.getMessage())) {
          problems.add(String.valueOf(e.getMessage()));
        }
      }
    }
    return ports;
  }

  private static void checkNames(
      Settings settings, AdapterNames names, List<RdmaPort> all, List<String> problems) {
    List<String> unknown =
        names.included().stream()
            .filter(e -> all.stream().noneMatch(p -> names.matches(e, p)))
            .map(NamePattern::name)
            .toList();
    if (!unknown.isEmpty() && problems.isEmpty()) {
      problems.add(
          "NCCL_IB_HCA=%s names %s, but %s; correct it or unset it"
              .formatted(
                  settings.text(Settings.IB_HCA).orElseThrow(),
                  String.join(" and ", unknown),
                  inventory(all)));
    }
  }

  private static String inventory(List<RdmaPort> all) {
    List<Object> items = new ArrayList<>(all);
    RdmaDevice.names().stream()
        .filter(name -> all.stream().noneMatch(port -> port.device().equals(name)))
        .forEach(name -> items.add(name + " (cannot be opened)"));
    return "this machine has " + (items.isEmpty() ? "no RDMA device" : listed(items));
  }

  private static String listed(List<?> items) {
    return items.stream().map(String::valueOf).collect(joining(", "));
  }

  private static Optional<SelectedPort> select(
      RdmaPort port, Settings settings, Map<RdmaPort, String> portProblems) {
    if (!port.isActive()) {
      portProblems.put(
          port,
          "the state of %s is \"%s\"; check its cable and %s, or choose another with NCCL_IB_HCA"
              .formatted(
                  port.name(),
                  port.state(),
                  port.isEthernet() ? "that its interface is up" : "the subnet manager"));
      return Optional.empty();
    }
    int partition = settings.get(Settings.IB_PKEY);
    if (partition > 0 && partition >= port.partitionKeys()) {
      portProblems.put(
          port,
          "NCCL_IB_PKEY=%d, but the table of partition keys of %s ends at index %d; give the key's index, and not its value"
              .formatted(partition, port.name(), port.partitionKeys() - 1));
      return Optional.empty();
    }
    GidSelector gids = new GidSelector(port, settings);
    Optional<Gid> gid = gids.select();
    if (gid.isEmpty()) {
      portProblems.put(port, gids.problem());
    }
    return gid.map(found -> new SelectedPort(port, found));
  }

  /**
   * Picks the best ports. A slow port beside fast ones is taken for a management port, unless the
   * user has {@code named} it.
   */
  private static List<SelectedPort> best(List<SelectedPort> usable, boolean named) {
    List<SelectedPort> fastest = named ? usable : minimaBy(usable, each -> -each.port().megabits());
    return minimaBy(fastest, each -> each.port().isEthernet());
  }

  private static NearestAdapters nearest(
      List<SelectedPort> usable, Settings settings, @Nullable String gpuBusId) {
    List<AdapterCandidate> candidates =
        usable.stream()
            .map(SelectedPort::port)
            .map(
                port ->
                    new AdapterCandidate(
                        port.name(),
                        port.megabits(),
                        topology -> PortDistance.nicOf(port, topology)))
            .toList();
    return NearestAdapters.among(candidates, settings, gpuBusId);
  }

  private static <K extends Comparable<K>> List<SelectedPort> minimaBy(
      List<SelectedPort> candidates, Function<SelectedPort, K> key) {
    Optional<K> minimum = candidates.stream().map(key).min(Comparator.naturalOrder());
    return candidates.stream()
        .filter(each -> key.apply(each).equals(minimum.orElseThrow()))
        .toList();
  }
}
