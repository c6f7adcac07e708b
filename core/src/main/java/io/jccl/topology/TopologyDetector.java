package io.jccl.topology;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;

import io.jccl.os.Nvml;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/**
 * Adds the hardware that sysfs and NVML show to a {@code <system>} element. As in NCCL, what the
 * element already says takes precedence, so a cloud provider's file can correct the flat PCI tree
 * of a virtual machine.
 */
final class TopologyDetector {
  private static final String NVIDIA = "0x10de";
  private static final String COMPUTE_GPU_CLASS = "0x030200";

  private final Sysfs sys;
  private final List<Nvml.NvmlGpu> gpus;
  private final XmlElement system;
  private final Map<String, XmlElement> functions = new HashMap<>();
  private final Set<XmlElement> found = new HashSet<>();
  private int nets;

  private TopologyDetector(Sysfs sys, List<Nvml.NvmlGpu> gpus, XmlElement system) {
    this.gpus = gpus;
    this.sys = sys;
    this.system = system;
    index(system);
  }

  static void complete(XmlElement system, Sysfs sys, List<Nvml.NvmlGpu> gpus) {
    TopologyDetector detector = new TopologyDetector(sys, gpus, system);
    gpus.stream().limit(Topology.MOST_GPUS).forEach(detector::gpu);
    if (gpus.isEmpty()) {
      detector.gpusWithoutDriver();
    }
    detector.rdmaPorts();
    detector.interfaces();
    if (!gpus.isEmpty()) {
      detector.prune(system); // A container gets only some of the devices in the file.
    }
    system.all("cpu").forEach(detector::describeCpu);
  }

  private void index(XmlElement element) {
    if (element.name.equals("pci")) {
      functions.put(BusId.normal(element.text("busid")), element);
    }
    element.children.forEach(this::index);
  }

  private void gpu(Nvml.NvmlGpu seen) {
    XmlElement pci =
        pci(seen.busId(), function(seen.busId()).pciLineage()).fill("class", COMPUTE_GPU_CLASS);
    XmlElement gpu = pci.first("gpu").orElseGet(() -> pci.add("gpu"));
    gpu.fill("dev", seen.index()).fill("sm", seen.sm()).fill("model", seen.model());
    if (gpu.all("nvlink").isEmpty()) {
      seen.links().stream()
          .collect(groupingBy(link -> link, LinkedHashMap::new, counting()))
          .forEach(
              (link, count) ->
                  gpu.add("nvlink")
                      .fill("target", link.busId().isEmpty() ? "ffff:ff:ff.0" : link.busId())
                      .fill("count", count)
                      .fill("tclass", farClass(link)));
    }
  }

  /**
   * Returns the PCI class of an NVLink's remote end. An end that neither NVML nor sysfs knows is
   * assumed to be an NVSwitch, because a virtual machine does not see those.
   */
  private String farClass(Nvml.NvmlLink link) {
    boolean isGpu = gpus.stream().anyMatch(gpu -> gpu.busId().equals(link.busId()));
    String listed = isGpu ? COMPUTE_GPU_CLASS : function(link.busId()).text("class");
    return switch (link.remoteType()) {
      case GPU -> COMPUTE_GPU_CLASS;
      case CPU -> "0x068001";
      case SWITCH -> SystemXml.NVSWITCH_CLASS;
      case UNKNOWN -> listed.isEmpty() ? SystemXml.NVSWITCH_CLASS : listed;
    };
  }

  private void gpusWithoutDriver() {
    sys.at("bus/pci/devices").list().stream()
        .filter(
            f -> f.text("vendor").equals(NVIDIA) && f.text("class").startsWith(SystemXml.GPU_CLASS))
        .limit(Topology.MOST_GPUS)
        .forEach(function -> pci(function.name(), function.pciLineage()));
  }

  private void rdmaPorts() {
    for (Sysfs adapter : sys.at("class/infiniband").list()) {
      for (Sysfs port : adapter.at("ports").list()) {
        String state = port.text("state").replaceFirst("^\\d+: ", "");
        net(adapter, port.name(), 1000 * port.number("rate"), state);
      }
    }
  }

  /**
   * Adds the interfaces that have their own hardware. It skips bridges, tunnels and the interfaces
   * of RDMA ports.
   */
  private void interfaces() {
    for (Sysfs link : sys.at("class/net").list()) {
      if (link.at("device").exists() && link.at("device/infiniband").list().isEmpty()) {
        String state = link.text("operstate").toUpperCase(Locale.ROOT).replace("UNKNOWN", "");
        net(link, "0", link.number("speed"), state);
      }
    }
  }

  private void net(Sysfs device, String port, double megabits, String state) {
    if (nets == Topology.MOST_NICS / 2) {
      return; // There may be hundreds of VFs. Half of the limit is reserved for the file's NICs.
    }
    List<Sysfs> lineage = device.at("device").pciLineage();
    XmlElement holder = lineage.isEmpty() ? cpu("-1") : pci(lineage.getFirst().name(), lineage);
    found.add(holder);
    XmlElement nic = holder.first("nic").orElseGet(() -> holder.add("nic"));
    XmlElement net =
        nic.all("net").stream()
            .filter(old -> old.text("name").equals(device.name()))
            .filter(old -> old.text("port").isEmpty() || old.text("port").equals(port))
            .findFirst()
            .orElseGet(() -> nic.add("net"));
    net.attributes.remove("state"); // The state in a dumped file is stale.
    net.fill("name", device.name()).fill("dev", nets++).fill("port", port).fill("state", state);
    net.fill("speed", megabits > 0 && megabits < 1e9 ? (int) megabits : "");
  }

  /**
   * Returns the {@code <pci>} element of a device or switch. A new element is added under its
   * parent switch or CPU.
   */
  private XmlElement pci(String busId, List<Sysfs> lineage) {
    XmlElement pci = functions.get(busId);
    if (pci == null) {
      // A switch appears as two PCI functions: its downstream port and its upstream port.
      XmlElement parent =
          lineage.size() > 2
              ? pci(lineage.get(2).name(), lineage.subList(2, lineage.size()))
              : cpu(function(busId).text("numa_node"));
      pci = parent.add("pci").fill("busid", busId);
      functions.put(busId, pci);
    }
    found.add(pci);
    if (!lineage.isEmpty()) {
      for (String key :
          List.of("class", "vendor", "device", "subsystem_vendor", "subsystem_device")) {
        pci.fill(key, lineage.getFirst().text(key));
      }
      pci.fill("link_speed", lesser(lineage, "max_link_speed"));
      pci.fill("link_width", lesser(lineage, "max_link_width"));
    }
    return pci;
  }

  /**
   * Returns the smaller of a sysfs attribute's values at the two ends of a link. Callers pass the
   * maximum speed or width, because an idle GPU lowers the current one.
   */
  private static String lesser(List<Sysfs> lineage, String file) {
    return lineage.stream()
        .limit(2)
        .filter(end -> end.number(file) > 0)
        .min((a, b) -> Double.compare(a.number(file), b.number(file)))
        .map(end -> end.text(file))
        .orElse("");
  }

  /**
   * Returns the {@code <cpu>} element of a NUMA node. Linux reports -1 if the firmware names no
   * node, which on a single-node machine means node 0.
   */
  private XmlElement cpu(String numaNode) {
    boolean named = numaNode.matches("\\d+");
    String id = named ? numaNode : sys.text("devices/system/node/online").equals("0") ? "0" : "-1";
    return system.all("cpu").stream()
        .filter(cpu -> cpu.text("numaid").equals(id))
        .findFirst()
        .orElseGet(() -> system.add("cpu").fill("numaid", id));
  }

  private void describeCpu(XmlElement cpu) {
    cpu.fill(
        "affinity", sys.text("devices/system/node/node" + cpu.number("numaid", -1) + "/cpumap"));
  }

  /**
   * Removes the subtrees in which no device was detected, and returns whether this element is such
   * a subtree too.
   */
  private boolean prune(XmlElement element) {
    element.children.removeIf(child -> child.name.matches("cpu|pci") && prune(child));
    return !found.contains(element) && element.all("pci").isEmpty();
  }

  private Sysfs function(String busId) {
    return sys.at("bus/pci/devices/" + busId);
  }
}
