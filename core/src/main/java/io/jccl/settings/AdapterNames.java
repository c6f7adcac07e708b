package io.jccl.settings;

import io.jccl.os.RdmaPort;
import java.util.List;

/** The value of {@code NCCL_IB_HCA}: {@code [^][=]a:1,b}. */
public record AdapterNames(InterfaceNames entries) {
  /** After the port, NCCL takes a rail and a plane, which have no effect here. */
  private static final String ENTRY = "[^:\\s]+(:[0-9]{0,3}(:-?[0-9]*){0,2})?";

  static AdapterNames parse(String text) {
    InterfaceNames entries = InterfaceNames.parse(text);
    for (String entry : entries.names()) {
      if (!entry.matches(ENTRY)) {
        throw new Misfit("'" + entry + "' is no name, or name:port");
      }
    }
    return new AdapterNames(entries);
  }

  /** Whether a port may be used. */
  public boolean allows(String device, int port) {
    return entries.names().stream().anyMatch(entry -> matches(entry, device, port))
        != entries.excluded();
  }

  /** Whether any port of a device may be. */
  public boolean mayAllow(String device) {
    return entries.excluded()
        ? allows(device, 0)
        : entries.names().stream().anyMatch(entry -> matches(entry.split(":", 2)[0], device, 0));
  }

  /** The entries that ask for ports, rather than exclude them. */
  public List<String> wanted() {
    return entries.excluded() ? List.of() : entries.names();
  }

  public boolean matches(String entry, RdmaPort port) {
    return matches(entry, port.device(), port.number());
  }

  private boolean matches(String entry, String device, int port) {
    String[] parts = entry.split(":", -1);
    return (entries.exact() ? device.equals(parts[0]) : device.startsWith(parts[0]))
        && (parts.length == 1 || parts[1].isEmpty() || Integer.parseInt(parts[1]) == port);
  }
}
