package io.jccl.settings;

import io.jccl.os.RdmaPort;
import io.jccl.settings.InterfaceNames.NamePattern;
import java.util.List;

/** The value of {@code NCCL_IB_HCA}: {@code [^][=]a:1,b}. */
public record AdapterNames(InterfaceNames list) {
  /** Whether a port may be used. */
  public boolean allows(String device, int port) {
    return list.allows(entry -> matches(entry, device, port));
  }

  /** Whether any port of a device may be used. */
  public boolean allowsAnyPort(String device) {
    return list.allows(
        entry -> entry.excluded() ? matches(entry, device, 0) : matchesDevice(entry, device));
  }

  /** Returns the entries that include ports, rather than exclude them. */
  public List<NamePattern> included() {
    return list.included();
  }

  public boolean matches(NamePattern entry, RdmaPort port) {
    return matches(entry, port.device(), port.number());
  }

  private static boolean matches(NamePattern entry, String device, int port) {
    String[] parts = entry.name().split(":", -1);
    return matchesDevice(entry, device)
        && (parts.length == 1 || parts[1].isEmpty() || Integer.parseInt(parts[1]) == port);
  }

  private static boolean matchesDevice(NamePattern entry, String device) {
    String name = entry.name().split(":", 2)[0];
    return entry.exact() ? device.equals(name) : device.startsWith(name);
  }
}
