package io.jccl.net;

import io.jccl.os.Errors;
import io.jccl.settings.AddressRange;
import io.jccl.settings.InterfaceNames;
import io.jccl.settings.Settings;
import io.jccl.settings.SocketFamily;
import io.jccl.topology.NumaNodes;
import io.jccl.topology.Topology;
import io.jccl.trace.Log;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.InterfaceAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** Chooses the network interfaces at which other machines are most likely to reach this one. */
public final class InterfaceSelector {
  /** The name prefixes of container and VM interfaces, which seldom lead to another machine. */
  private static final List<String> VIRTUAL = List.of("veth", "docker", "br-", "virbr");

  /** An interface, and the address to use on it. */
  public record NetInterface(String name, InetAddress address) {
    /** Formats the interface as NCCL logs it. */
    @Override
    public String toString() {
      return name + ":" + address.getHostAddress();
    }
  }

  /** One address of an interface, as the system lists it. */
  record InterfaceEntry(NetInterface nic, int prefixBits, boolean isUp) {
    SocketFamily family() {
      return nic.address() instanceof Inet4Address ? SocketFamily.AF_INET : SocketFamily.AF_INET6;
    }

    /** Returns whether a client would need a scope id, which names one of its own interfaces. */
    boolean needsScope() {
      return family() == SocketFamily.AF_INET6 && nic.address().isLinkLocalAddress();
    }

    boolean sharesSubnetWith(InetAddress other) {
      return new AddressRange(nic.address(), prefixBits).contains(other);
    }

    @Override
    public String toString() {
      return nic + (!isUp ? " (down)" : needsScope() ? " (link-local)" : "");
    }
  }

  /** The categories of interfaces, best first. */
  private enum InterfaceCategory {
    INFINIBAND,
    ROOT_SUBNET,
    ORDINARY,
    VIRTUAL,
    LINK_LOCAL,
    LOOPBACK
  }

  private InterfaceSelector() {}

  /**
   * Returns one address for each interface that is up and allowed, best first. Throws if there is
   * none.
   */
  public static List<NetInterface> usable(Settings settings) {
    return sortByPreference(listInterfaces(), settings);
  }

  /**
   * Returns the usable interfaces, without those that seldom lead to another machine unless there
   * are no better ones.
   */
  static List<NetInterface> forData(Settings settings) {
    return forData(listInterfaces(), settings);
  }

  static List<NetInterface> forData(List<InterfaceEntry> all, Settings settings) {
    List<InterfaceEntry> allowed = allowed(all, settings);
    InterfaceCategory best =
        Collections.min(allowed.stream().map(entry -> category(entry, List.of())).toList());
    InterfaceCategory worst = Collections.max(List.of(best, InterfaceCategory.ORDINARY));
    return sortByPreference(
        allowed.stream().filter(entry -> category(entry, List.of()).compareTo(worst) <= 0).toList(),
        settings);
  }

  /**
   * Returns {@code best}, or an equally good address whose interface is nearer to the cores to
   * which the calling thread is bound.
   */
  static InetAddress nearest(InetAddress best, Settings settings) {
    return best.isLoopbackAddress() ? best : nearest(best, listInterfaces(), settings);
  }

  static InetAddress nearest(InetAddress best, List<InterfaceEntry> all, Settings settings) {
    Comparator<InterfaceEntry> order = order(settings);
    Map<String, InetAddress> equallyGood = new LinkedHashMap<>();
    for (InterfaceEntry first :
        all.stream().filter(entry -> entry.nic().address().equals(best)).toList()) {
      Stream.concat(Stream.of(first), allowed(all, settings).stream())
          .filter(other -> order.compare(first, other) == 0)
          .forEachOrdered(
              other -> equallyGood.putIfAbsent(other.nic().name(), other.nic().address()));
    }
    Optional<Integer> numaNode =
        equallyGood.size() > 1 ? NumaNodes.of(settings).boundNode() : Optional.empty();
    return numaNode
        .map(n -> Topology.detect(settings).nearestInterface(List.copyOf(equallyGood.keySet()), n))
        .map(equallyGood::get)
        .orElse(best);
  }

  static List<NetInterface> sortByPreference(List<InterfaceEntry> all, Settings settings) {
    Map<String, NetInterface> best = new LinkedHashMap<>();
    for (InterfaceEntry entry : allowed(all, settings).stream().sorted(order(settings)).toList()) {
      best.putIfAbsent(entry.nic().name(), entry.nic());
    }
    return List.copyOf(best.values());
  }

  private static List<InterfaceEntry> allowed(List<InterfaceEntry> all, Settings settings) {
    Optional<InterfaceNames> names = names(all, settings);
    Optional<SocketFamily> family = settings.find(Settings.SOCKET_FAMILY);
    List<InterfaceEntry> allowed = new ArrayList<>();
    for (InterfaceEntry entry : all) {
      if (entry.isUp()
          && !entry.needsScope()
          && (names.isEmpty() || names.get().allows(entry.nic().name()))
          && (family.isEmpty() || family.get() == entry.family())) {
        allowed.add(entry);
      }
    }
    if (allowed.isEmpty() && settings.isReplaced(Settings.SOCKET_IFNAME)) {
      // NCCL would use an interface that the user meant to exclude. Loopback is safe, since it
      // reaches no network.
      all.stream()
          .filter(entry -> entry.isUp() && entry.nic().address().isLoopbackAddress())
          .forEach(allowed::add);
      Log.warnUserOnce(
          "NCCL_SOCKET_IFNAME leaves no interface. Using loopback, which only reaches this"
              + " machine");
    }
    if (allowed.isEmpty()) {
      throw Errors.usage(
          "no network interface is usable" + restrictions(settings) + "; this machine has " + all);
    }
    return allowed;
  }

  /**
   * Returns the filter of {@code NCCL_SOCKET_IFNAME}. NCCL ignores a value of one character; here
   * that is a prefix if any interface's name starts with it.
   */
  private static Optional<InterfaceNames> names(List<InterfaceEntry> all, Settings settings) {
    Optional<InterfaceNames> names = settings.find(Settings.SOCKET_IFNAME);
    String text = settings.effectiveText(Settings.SOCKET_IFNAME);
    if (text.length() == 1
        && all.stream().noneMatch(entry -> entry.nic().name().startsWith(text))) {
      Log.warnUserOnce("NCCL_SOCKET_IFNAME=" + text + " matches no interface. Using the default");
      return Optional.empty();
    }
    return names;
  }

  private static Comparator<InterfaceEntry> order(Settings settings) {
    Optional<InterfaceNames> names = settings.find(Settings.SOCKET_IFNAME);
    List<InetAddress> root =
        settings.find(Settings.COMM_ID).map(InterfaceSelector::lookUp).orElse(List.of());
    return Comparator.comparing(
            (InterfaceEntry entry) -> names.map(n -> n.indexOf(entry.nic().name())).orElse(0))
        .thenComparing(entry -> category(entry, root))
        .thenComparing(InterfaceEntry::family);
  }

  private static InterfaceCategory category(InterfaceEntry entry, List<InetAddress> root) {
    String name = entry.nic().name();
    // Test for loopback first, since a machine's own name, and so rank 0's, often resolves to it.
    if (entry.nic().address().isLoopbackAddress()) {
      return InterfaceCategory.LOOPBACK;
    } else if (entry.nic().address().isLinkLocalAddress()) {
      return InterfaceCategory.LINK_LOCAL;
    } else if (name.startsWith("ib")) {
      return InterfaceCategory.INFINIBAND;
    } else if (root.stream().anyMatch(entry::sharesSubnetWith)) {
      return InterfaceCategory.ROOT_SUBNET;
    }
    return VIRTUAL.stream().anyMatch(name::startsWith)
        ? InterfaceCategory.VIRTUAL
        : InterfaceCategory.ORDINARY;
  }

  private static String restrictions(Settings settings) {
    List<String> restrictions =
        Stream.of(Settings.SOCKET_IFNAME, Settings.SOCKET_FAMILY)
            .flatMap(each -> settings.text(each).map(text -> each.name() + "=" + text).stream())
            .toList();
    return restrictions.isEmpty() ? "" : " with " + String.join(" and ", restrictions);
  }

  private static List<InetAddress> lookUp(InetSocketAddress root) {
    try {
      return List.of(InetAddress.getAllByName(root.getHostString()));
    } catch (UnknownHostException e) {
      return List.of(); // The name may not exist yet. The connector reports that.
    }
  }

  /** Returns the interface that has an address, if this machine has one. */
  public static Optional<NetInterface> withAddress(InetAddress address) {
    try {
      return Optional.ofNullable(NetworkInterface.getByInetAddress(address))
          .map(found -> new NetInterface(found.getName(), address));
    } catch (SocketException e) {
      return Optional.empty();
    }
  }

  private static List<InterfaceEntry> listInterfaces() {
    List<InterfaceEntry> all = new ArrayList<>();
    try {
      List<NetworkInterface> interfaces = Collections.list(NetworkInterface.getNetworkInterfaces());
      interfaces.sort(Comparator.comparingInt(NetworkInterface::getIndex));
      for (NetworkInterface networkInterface : interfaces) {
        boolean isUp = isUp(networkInterface);
        // The JDK lists the addresses in reverse, and the system's first address is the primary
        // one.
        for (InterfaceAddress each : networkInterface.getInterfaceAddresses().reversed()) {
          NetInterface nic = new NetInterface(networkInterface.getName(), each.getAddress());
          all.add(new InterfaceEntry(nic, each.getNetworkPrefixLength(), isUp));
        }
      }
    } catch (SocketException e) {
      throw Errors.withCause(Errors.system("cannot list network interfaces: " + e.getMessage()), e);
    }
    return all;
  }

  private static boolean isUp(NetworkInterface networkInterface) {
    try {
      return networkInterface.isUp();
    } catch (SocketException e) {
      return false; // The interface has just vanished, as those of containers often do.
    }
  }
}
