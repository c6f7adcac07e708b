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

  private static final Map<String, List<String>> VALID_PARENTS =
      Map.of(
          "cpu", List.of("system"),
          "pci", List.of("cpu", "pci"),
          "gpu", List.of("pci"),
          "nvlink", List.of("gpu"),
          "nic", List.of("cpu", "pci"),
          "net", List.of("nic"));

  /** The position of a device: its {@code <pci>} element, or its {@code <cpu>} if it has none. */
  private record DeviceSlot(XmlElement element, String busId, PcieNode node, PcieLink pcie) {
    Optional<XmlElement> gpu() {
      return element.firstChild("gpu");
    }

    int dev() {
      return gpu().map(gpu -> gpu.intAttribute("dev", -1)).orElse(-1);
    }

    List<XmlElement> nvLinks() {
      return gpu().map(gpu -> gpu.children("nvlink")).orElse(List.of());
    }
  }

  /** A {@code <net>}, or the {@code <pci>} of a NIC that has none. */
  private record NetPort(XmlElement element, DeviceSlot slot) {}

  private final PcieNode machine = PcieNode.machine();
  private final Map<String, DeviceSlot> gpus = new TreeMap<>();
  private final Map<String, NetPort> ports = new LinkedHashMap<>();
  private final Map<String, String> classes = new HashMap<>();
  private final List<String> unidentified = new ArrayList<>();
  private final Set<String> notes = new LinkedHashSet<>();

  private SystemXml() {}

  static Topology read(XmlElement system) {
    SystemXml reader = new SystemXml();
    reader.readCpus(system.children("cpu"));
    reader.noteMisplaced(system);
    return reader.topology();
  }

  /**
   * Adds a note for each misplaced element. Hand-written files often have devices in places where
   * NCCL silently ignores them.
   */
  private void noteMisplaced(XmlElement parent) {
    for (XmlElement child : parent.children) {
      List<String> validParents = VALID_PARENTS.getOrDefault(child.name, List.of(parent.name));
      if (validParents.contains(parent.name)) {
        noteMisplaced(child);
      } else {
        notes.add(
            "<%s> belongs in <%s>; elsewhere it is left out, as it is by NCCL."
                .formatted(child.name, String.join("> or <", validParents)));
      }
    }
  }

  /**
   * Reads the NUMA nodes of the first machine only. Machines that share NVLink switches are dumped
   * into one file, where their bus ids collide.
   */
  private void readCpus(List<XmlElement> cpus) {
    List<String> hosts =
        cpus.stream()
            .map(cpu -> cpu.attribute("host_hash"))
            .filter(h -> !h.isEmpty())
            .distinct()
            .toList();
    if (hosts.size() > 1) {
      notes.add("The file describes " + hosts.size() + " machines; this is the first.");
    }
    for (XmlElement cpu : cpus) {
      if (cpu.attribute("host_hash").isEmpty()
          || cpu.attribute("host_hash").equals(hosts.getFirst())) {
        PcieNode node =
            machine.numaNode(
                cpu.intAttribute("numaid", -1), CpuSets.maskToList(cpu.attribute("affinity")));
        readNets(new DeviceSlot(cpu, "", node, PcieLink.UNKNOWN));
        cpu.children("pci").forEach(pci -> readPci(pci, node));
      }
    }
  }

  private void readPci(XmlElement pci, PcieNode node) {
    String busId = BusId.normalize(pci.requiredAttribute("busid"));
    PcieLink link =
        new PcieLink(
            PcieLink.generation(pci.attribute("link_speed")),
            Math.max(0, pci.intAttribute("link_width", 0)));
    DeviceSlot slot = new DeviceSlot(pci, busId, node, link);
    String type = pci.attribute("class").toLowerCase(Locale.ROOT);
    classes.put(busId, type);
    List<XmlElement> children = pci.children("pci");
    boolean hasNets = readNets(slot);
    if (slot.gpu().isPresent() || type.startsWith(GPU_CLASS)) {
      if (gpus.put(busId, slot) != null) {
        throw pci.parseError("a second GPU has the bus id " + busId);
      }
      if (gpus.size() > Topology.MAX_GPUS) {
        throw pci.parseError("there are over " + Topology.MAX_GPUS + " GPUs");
      }
    } else if (!hasNets && type.startsWith(NIC_CLASS)) {
      addPort(busId, new NetPort(pci, slot));
    } else if (!hasNets && type.isEmpty() && children.isEmpty()) {
      unidentified.add(busId);
    }
    PcieNode switchNode = node.child(PcieNode.PcieNodeKind.SWITCH, busId, link);
    children.forEach(child -> readPci(child, switchNode));
  }

  /** Adds the {@code <net>} ports of a slot, and returns whether it has any. */
  private boolean readNets(DeviceSlot slot) {
    List<XmlElement> nets =
        slot.element.children("nic").stream().flatMap(nic -> nic.children("net").stream()).toList();
    for (XmlElement net : nets) {
      String name =
          net.attribute("name").isEmpty()
              ? slot.busId + net.attribute("dev")
              : net.attribute("name");
      addPort(name + ":" + net.intAttribute("port", 0), new NetPort(net, slot));
    }
    return !nets.isEmpty();
  }

  /**
   * Adds a port. Each rank lists the virtual interfaces under its own CPU, so an interface that
   * appears under several CPUs is attached to the root of the tree.
   */
  private void addPort(String key, NetPort port) {
    NetPort earlier = ports.putIfAbsent(key, port);
    if (earlier != null && earlier.slot.busId.isEmpty() && !earlier.slot.equals(port.slot)) {
      DeviceSlot rootSlot = new DeviceSlot(port.slot.element, "", machine, PcieLink.UNKNOWN);
      ports.put(key, port.slot.busId.isEmpty() ? new NetPort(port.element, rootSlot) : port);
    }
    if (ports.size() > Topology.MAX_NICS) {
      throw port.element.parseError("there are over " + Topology.MAX_NICS + " NICs");
    }
  }

  private Topology topology() {
    List<DeviceSlot> slots = new ArrayList<>(gpus.values()); // in bus order, as in nvidia-smi
    boolean numbered =
        slots.stream().map(DeviceSlot::dev).filter(dev -> dev >= 0).distinct().count()
            == slots.size();
    if (numbered) {
      slots.sort(comparing(DeviceSlot::dev));
    }
    List<PcieDevice> devices = new ArrayList<>();
    for (DeviceSlot slot : slots) {
      devices.add(gpu(numbered ? slot.dev() : devices.size(), slot));
    }
    ports.values().stream()
        .sorted(comparing((NetPort p) -> p.slot.busId.isEmpty()).thenComparing(p -> p.slot.busId))
        .forEachOrdered(port -> devices.add(nic("NIC" + (devices.size() - slots.size()), port)));
    if (slots.stream().anyMatch(slot -> linksTo(slot, slot) > 0)) {
      notes.add("NVLinks that lead back to their own GPU join no pair, and are left out.");
    }
    boolean knowsNvLinks =
        slots.stream().allMatch(slot -> slot.gpu().isPresent())
            || slots.stream().anyMatch(slot -> !slot.nvLinks().isEmpty());
    Route[][] routes = new Route[devices.size()][devices.size()];
    for (int a = 0; a < routes.length; a++) {
      routes[a][a] = Route.of(Route.RouteKind.X);
      for (int b = 0; b < a; b++) {
        int links = 0;
        if (devices.get(a) instanceof Gpu one && devices.get(b) instanceof Gpu other) {
          int switched = Math.min(one.switchLinks(), other.switchLinks());
          links = switched > 0 ? switched : directLinks(slots.get(a), slots.get(b));
        }
        routes[a][b] =
            links > 0
                ? new Route(Route.RouteKind.NV, links)
                : Route.between(devices.get(a).node(), devices.get(b).node());
        routes[b][a] = routes[a][b];
      }
    }
    return new Topology(devices, routes, knowsNvLinks, unidentified, List.copyOf(notes));
  }

  private Gpu gpu(int number, DeviceSlot slot) {
    XmlElement gpu = slot.gpu().orElse(slot.element);
    int switched =
        slot.nvLinks().stream().filter(this::isToSwitch).mapToInt(SystemXml::linkCount).sum();
    // A GPU with a C2C link to its CPU also has a narrow PCIe link, which carries no data.
    PcieLink link = gpu.firstChild("c2c").isPresent() ? PcieLink.UNKNOWN : slot.pcie;
    return new Gpu(
        number,
        slot.busId,
        slot.node,
        link,
        gpu.attribute("model"),
        gpu.intAttribute("sm", 0),
        switched);
  }

  private static Nic nic(String label, NetPort port) {
    XmlElement net = port.element;
    DeviceSlot slot = port.slot;
    return new Nic(
        label,
        net.attribute("name").isEmpty() ? label : net.attribute("name"),
        slot.busId,
        slot.node,
        slot.pcie,
        Math.max(0, net.intAttribute("port", 0)),
        Math.max(0, net.intAttribute("speed", 0)),
        net.attribute("state"),
        slot.busId.isEmpty());
  }

  private boolean isToSwitch(XmlElement link) {
    String type = link.attribute("tclass");
    return NVSWITCH_CLASS.equals(type.isEmpty() ? classes.get(target(link)) : type);
  }

  /**
   * Counts the NVLinks between two GPUs. It is enough that one end lists them; if both do and
   * disagree, the smaller count is used.
   */
  private static int directLinks(DeviceSlot a, DeviceSlot b) {
    int forward = linksTo(a, b);
    int backward = linksTo(b, a);
    return forward == 0 || backward == 0 ? forward + backward : Math.min(forward, backward);
  }

  private static int linksTo(DeviceSlot from, DeviceSlot to) {
    return from.nvLinks().stream()
        .filter(link -> target(link).equals(to.busId))
        .mapToInt(SystemXml::linkCount)
        .sum();
  }

  private static String target(XmlElement link) {
    return BusId.normalize(link.attribute("target"));
  }

  private static int linkCount(XmlElement link) {
    int count = link.intAttribute("count", -1);
    if (count < 0 || count > 99) {
      throw link.badAttribute("count", "0 to 99");
    }
    return count;
  }
}
