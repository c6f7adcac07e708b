package io.jccl.rdma;

import static java.util.stream.Collectors.toSet;

import io.jccl.JcclException;
import io.jccl.os.RdmaPort;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/**
 * Holds the RDMA ports that a rank has opened. It opens the port of the rank's own rail at once,
 * and the port of another rail when a link first needs it.
 */
final class OpenPorts implements AutoCloseable {
  /** The open ports, the rank's own first. Any thread may read the list. */
  final List<Adapter> adapters = new CopyOnWriteArrayList<>();

  private final Settings settings;

  /** The ports that the rank may use, less those that have failed their self-test at the start. */
  private final List<SelectedPort> usable;

  /** The names of the ports that are rails, or may be rails that are down. */
  private final Set<String> names;

  /** The ports that have failed their self-test later. */
  private final Set<SelectedPort> broken = ConcurrentHashMap.newKeySet();

  /**
   * Opens the port of the rank's rail or, if that does not work, the next nearest one that does.
   * Adds a message to {@code failures} for each port that does not work.
   */
  OpenPorts(PortSelector ports, Optional<String> rail, Settings settings, List<String> failures) {
    this.settings = settings;
    usable = new ArrayList<>(ports.usable());
    Stream<RdmaPort> down = ports.all().stream().filter(port -> !port.isActive());
    names =
        Stream.concat(usable.stream().map(SelectedPort::port), down)
            .map(RdmaPort::name)
            .collect(toSet());
    List<SelectedPort> inTurn =
        Stream.concat(find(rail).stream(), ports.chosen().stream()).distinct().toList();
    for (int i = 0; i < inTurn.size() && adapters.isEmpty(); i++) {
      try {
        adapters.add(new Adapter(inTurn.get(i), settings));
      } catch (JcclException e) {
        failures.add(String.valueOf(e.getMessage()));
        usable.remove(inTurn.get(i));
      }
    }
  }

  List<SelectedPort> usable() {
    return usable;
  }

  /** Returns the port of the rank's own rail. The rank must have one. */
  Adapter own() {
    return adapters.getFirst();
  }

  /**
   * Returns the port of a rail, or the rank's own port if the machine has no such port that works.
   */
  SelectedPort portOf(Optional<String> rail) {
    return find(rail).filter(port -> !broken.contains(port)).orElse(own().selected());
  }

  /**
   * Returns whether this machine has every port that another machine's ranks use, even if some are
   * down, or else whether those ranks use every port that works here.
   */
  boolean areNamedLike(Set<String> others) {
    return names.containsAll(others)
        || usable.stream().allMatch(each -> others.contains(each.port().name()));
  }

  private Optional<SelectedPort> find(Optional<String> name) {
    return usable.stream().filter(each -> name.equals(Optional.of(each.port().name()))).findFirst();
  }

  /** Returns a port's adapter, which is opened if necessary. Throws if the port does not work. */
  synchronized Adapter open(SelectedPort port) {
    for (Adapter adapter : adapters) {
      if (adapter.selected().equals(port)) {
        return adapter;
      }
    }
    try {
      adapters.add(new Adapter(port, settings));
    } catch (JcclException e) {
      broken.add(port);
      throw e;
    }
    return adapters.getLast();
  }

  @Override
  public void close() {
    adapters.forEach(Adapter::close);
  }
}
