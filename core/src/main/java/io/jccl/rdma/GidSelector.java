package io.jccl.rdma;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;

import io.jccl.os.RdmaPort;
import io.jccl.os.RdmaPort.Gid;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.settings.SocketFamily;
import java.net.InetAddress;
import java.util.Comparator;
import java.util.Optional;
import java.util.function.Predicate;

/** Selects the entry of a port's GID table that a rank uses. */
record GidSelector(RdmaPort port, Settings settings) {
  /** Returns the best GID that the settings allow, if there is one. */
  Optional<Gid> select() {
    // The settings apply only to RoCE. Jobs that have them also run on InfiniBand.
    return port.gids().stream().filter(port.isEthernet() ? allowed() : _ -> true).min(preference());
  }

  private Predicate<Gid> allowed() {
    if (hasIndex()) {
      return gid -> gid.index() == settings.get(Settings.IB_GID_INDEX);
    }
    return gid ->
        settings
            .find(Settings.IB_ADDR_RANGE)
            .map(range -> range.contains(InetAddress.ofLiteral(gid.address())))
            .orElse(true);
  }

  private boolean hasIndex() {
    return settings.get(Settings.IB_GID_INDEX) >= 0;
  }

  /**
   * Returns the order of GIDs: the newest RoCE version, then routable addresses, then the wanted
   * family. Every port has a link-local address, whether or not it is configured.
   */
  private Comparator<Gid> preference() {
    boolean wantsIpv4 = settings.get(Settings.IB_ADDR_FAMILY) == SocketFamily.AF_INET;
    return comparing((Gid gid) -> -gid.roce())
        .thenComparing(gid -> gid.roce() > 0 && gid.isLinkLocal())
        .thenComparing(gid -> gid.isIpv4() != wantsIpv4)
        .thenComparing(Gid::index);
  }

  /** Says why {@link #select} finds no GID, and how to fix that. */
  String problem() {
    if (port.gids().isEmpty()) {
      return port.name() + " has no GID; give its interface an IP address";
    }
    Setting<?> cause = hasIndex() ? Settings.IB_GID_INDEX : Settings.IB_ADDR_RANGE;
    return "%s=%s, but the GIDs of %s are %s; set one of these, or unset it"
        .formatted(
            cause.name(),
            settings.effectiveText(cause),
            port.name(),
            port.gids().stream().map(Gid::toString).collect(joining(", ")));
  }
}
