package io.jccl.topology;

import static java.util.Comparator.comparing;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;

/**
 * Builds a topology from the {@code <system>} element of NCCL's XML. A dump has {@code <gpu>} and
 * {@code <nic>} elements. A cloud provider's file often identifies devices only by their PCI class,
 * or not at all.
 */
final class SystemXml {
  static final String GPU_CLASS = "0x03";
  static final String NIC_CLASS = "0x02";
  static final String NVSWITCH_CLASS = "0x068000";

  private static final Map<String, List<String>> PARENTS =
      Map.of(
          "cpu", List.of("system"),
          "pci", List.of("cpu", "pci"),
          "gpu", List.of("pci"),
          "nvlink", List.of("gpu"),
          "nic", List.of("cpu", "pci"),
          "net", List.of("nic"));

  /** The position of a device: its {@code <pci>} element, or its {@code <cpu>} if it has none. */
  private record Slot(XmlElement element, String busId, PcieNode hub, PcieLink pcie) {
    Optional<XmlElement> gpu() {
      return element.first("gpu");
    }

    int dev() {
      return gpu().map(gpu -> gpu.number("dev", -1)).orElse(-1);
    }

    List<XmlElement> nvLinks() {
      return gpu().map(gpu -> gpu.all("nvlink")).orElse(List.of());
    }
  }

  /** A {@code <net>}, or the {@code <pci>} of a NIC that has none. */
  private record Port(XmlElement element, Slot slot) {}

  private final PcieNode machine = PcieNode.machine();
  private final Map<String, Slot> gpus = new TreeMap<>();
  private final Map<String, Port> ports = new LinkedHashMap<>();
  private final Map<String, String> classes = new HashMap<>();
  private final List<String> unidentified = new ArrayList<>();
  private final Set<String> notes = new LinkedHashSet<>();

  private SystemXml() {}

  static Topology read(XmlElement system) {
    SystemXml reader = new SystemXml();
    reader.cpus(system.all("cpu"));
    reader.noteMisplaced(system);
    return reader.topology();
  }

  /**
   * Adds a note for each misplaced element. Hand-written files often have devices in places where
   * NCCL silently ignores them.
   */
  private void noteMisplaced(XmlElement parent) {
    for (XmlElement child : parent.children) {
      List<String> homes = PARENTS.getOrDefault(child.name, List.of(parent.name));
      if (homes.contains(parent.name)) {
        noteMisplaced(child);
      } else {
        notes.add(
            "<%s> belongs in <%s>; elsewhere it is left out, as it is by NCCL."
                .formatted(child.name, String.join("> or <", homes)));
      }
    }
  }

  /**
   * Reads the NUMA nodes of the first machine only. Machines that share NVLink switches are dumped
   * into one file, where their bus ids collide.
   */
  private void cpus(List<XmlElement> cpus) {
    List<String> hosts =
        cpus.stream()
            .map(cpu -> cpu.text("host_hash"))
            .filter(h -> !h.isEmpty())
            .distinct()
            .toList();
    if (hosts.size() > 1) {
      notes.add("The file describes " + hosts.size() + " machines; this is the first.");
    }
    for (XmlElement cpu : cpus) {
      if (cpu.text("host_hash").isEmpty() || cpu.text("host_hash").equals(hosts.getFirst())) {
        PcieNode node =
            machine.numaNode(cpu.number("numaid", -1), CpuSets.listOfMask(cpu.text("affinity")));
        nets(new Slot(cpu, "", node, PcieLink.UNKNOWN));
        cpu.all("pci").forEach(pci -> pci(pci, node));
      }
    }
  }

  private void pci(XmlElement pci, PcieNode hub) {
    String busId = BusId.normal(pci.required("busid"));
    PcieLink link =
        new PcieLink(
            PcieLink.generation(pci.text("link_speed")), Math.max(0, pci.number("link_width", 0)));
    Slot slot = new Slot(pci, busId, hub, link);
    String type = pci.text("class").toLowerCase(Locale.ROOT);
    classes.put(busId, type);
    List<XmlElement> below = pci.all("pci");
    boolean hasNets = nets(slot);
    if (slot.gpu().isPresent() || type.startsWith(GPU_CLASS)) {
      if (gpus.put(busId, slot) != null) {
        throw pci.refusal("a second GPU has the bus id " + busId);
      }
      if (gpus.size() > Topology.MOST_GPUS) {
        throw pci.refusal("there are over " + Topology.MOST_GPUS + " GPUs");
      }
    } else if (!hasNets && type.startsWith(NIC_CLASS)) {
      port(busId, new Port(pci, slot));
    } else if (!hasNets && type.isEmpty() && below.isEmpty()) {
      unidentified.add(busId);
    }
    PcieNode inner = hub.child(PcieNode.Kind.SWITCH, busId, link);
    below.forEach(child -> pci(child, inner));
  }

  /** Adds the {@code <net>} ports of a slot, and returns whether it has any. */
  private boolean nets(Slot slot) {
    List<XmlElement> nets =
        slot.element.all("nic").stream().flatMap(nic -> nic.all("net").stream()).toList();
    for (XmlElement net : nets) {
      String name = net.text("name").isEmpty() ? slot.busId + net.text("dev") : net.text("name");
      port(name + ":" + net.number("port", 0), new Port(net, slot));
    }
    return !nets.isEmpty();
  }

  /**
   * Adds a port. Each rank lists the virtual interfaces under its own CPU, so an interface that
   * appears under several CPUs is attached to the root of the tree.
   */
  private void port(String key, Port port) {
    Port earlier = ports.putIfAbsent(key, port);
    if (earlier != null && earlier.slot.busId.isEmpty() && !earlier.slot.equals(port.slot)) {
      Slot nowhere = new Slot(port.slot.element, "", machine, PcieLink.UNKNOWN);
      ports.put(key, port.slot.busId.isEmpty() ? new Port(port.element, nowhere) : port);
    }
    if (ports.size() > Topology.MOST_NICS) {
      throw port.element.refusal("there are over " + Topology.MOST_NICS + " NICs");
    }
  }

  private Topology topology() {
    List<Slot> slots = new ArrayList<>(gpus.values()); // in bus order, as in nvidia-smi
    boolean numbered =
        slots.stream().map(Slot::dev).filter(dev -> dev >= 0).distinct().count() == slots.size();
    if (numbered) {
      slots.sort(comparing(Slot::dev));
    }
    List<PcieDevice> devices = new ArrayList<>();
    for (Slot slot : slots) {
      devices.add(gpu(numbered ? slot.dev() : devices.size(), slot));
    }
    ports.values().stream()
        .sorted(comparing((Port p) -> p.slot.busId.isEmpty()).thenComparing(p -> p.slot.busId))
        .forEachOrdered(port -> devices.add(nic("NIC" + (devices.size() - slots.size()), port)));
    if (slots.stream().anyMatch(slot -> linksTo(slot, slot) > 0)) {
      notes.add("NVLinks that lead back to their own GPU join no pair, and are left out.");
    }
    boolean knowsNvLinks =
        slots.stream().allMatch(slot -> slot.gpu().isPresent())
            || slots.stream().anyMatch(slot -> !slot.nvLinks().isEmpty());
    Route[][] routes = new Route[devices.size()][devices.size()];
    for (int a = 0; a < routes.length; a++) {
      routes[a][a] = Route.of(Route.Kind.X);
      for (int b = 0; b < a; b++) {
        int links = 0;
        if (devices.get(a) instanceof Gpu one && devices.get(b) instanceof Gpu other) {
          int switched = Math.min(one.switchLinks(), other.switchLinks());
          links = switched > 0 ? switched : directLinks(slots.get(a), slots.get(b));
        }
        routes[a][b] =
            links > 0
                ? new Route(Route.Kind.NV, links)
                : Route.between(devices.get(a).node(), devices.get(b).node());
        routes[b][a] = routes[a][b];
      }
    }
    return new Topology(devices, routes, knowsNvLinks, unidentified, List.copyOf(notes));
  }

  private Gpu gpu(int number, Slot slot) {
    XmlElement gpu = slot.gpu().orElse(slot.element);
    int switched =
        slot.nvLinks().stream().filter(this::isToSwitch).mapToInt(SystemXml::count).sum();
    // A GPU with a C2C link to its CPU also has a narrow PCIe link, which carries no data.
    PcieLink link = gpu.first("c2c").isPresent() ? PcieLink.UNKNOWN : slot.pcie;
    return new Gpu(
        number, slot.busId, slot.hub, link, gpu.text("model"), gpu.number("sm", 0), switched);
  }

  private static Nic nic(String label, Port port) {
    XmlElement net = port.element;
    Slot slot = port.slot;
    return new Nic(
        label,
        net.text("name").isEmpty() ? label : net.text("name"),
        slot.busId,
        slot.hub,
        slot.pcie,
        Math.max(0, net.number("port", 0)),
        Math.max(0, net.number("speed", 0)),
        net.text("state"),
        slot.busId.isEmpty());
  }

  private boolean isToSwitch(XmlElement link) {
    String type = link.text("tclass");
    return NVSWITCH_CLASS.equals(type.isEmpty() ? classes.get(target(link)) : type);
  }

  /**
   * Counts the NVLinks between two GPUs. It is enough that one end lists them; if both do and
   * disagree, the smaller count is used.
   */
  private static int directLinks(Slot a, Slot b) {
    int there = linksTo(a, b);
    int back = linksTo(b, a);
    return there == 0 || back == 0 ? there + back : Math.min(there, back);
  }

  private static int linksTo(Slot from, Slot to) {
    return from.nvLinks().stream()
        .filter(link -> target(link).equals(to.busId))
        .mapToInt(SystemXml::count)
        .sum();
  }

  private static String target(XmlElement link) {
    return BusId.normal(link.text("target"));
  }

  private static int count(XmlElement link) {
    int count = link.number("count", -1);
    if (count < 0 || count > 99) {
      throw link.misfit("count", "0 to 99");
    }
    return count;
  }
}
