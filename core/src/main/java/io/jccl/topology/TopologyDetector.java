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
  private final Map<String, XmlElement> pciByBusId = new HashMap<>();
  private final Set<XmlElement> detected = new HashSet<>();
  private int netCount;

  private TopologyDetector(Sysfs sys, List<Nvml.NvmlGpu> gpus, XmlElement system) {
    this.gpus = gpus;
    this.sys = sys;
    this.system = system;
    index(system);
  }

  static void addDetected(XmlElement system, Sysfs sys, List<Nvml.NvmlGpu> gpus) {
    TopologyDetector detector = new TopologyDetector(sys, gpus, system);
    gpus.stream().limit(Topology.MAX_GPUS).forEach(detector::addGpu);
    if (gpus.isEmpty()) {
      detector.addGpusFromSysfs();
    }
    detector.addRdmaPorts();
    detector.addInterfaces();
    if (!gpus.isEmpty()) {
      detector.prune(system); // A container gets only some of the devices in the file.
    }
    system.children("cpu").forEach(detector::addAffinity);
  }

  private void index(XmlElement element) {
    if (element.name.equals("pci")) {
      pciByBusId.put(BusId.normalize(element.attribute("busid")), element);
    }
    element.children.forEach(this::index);
  }

  private void addGpu(Nvml.NvmlGpu nvmlGpu) {
    XmlElement pci =
        pciElement(nvmlGpu.busId(), function(nvmlGpu.busId()).pciPath())
            .setIfAbsent("class", COMPUTE_GPU_CLASS);
    XmlElement gpu = pci.firstChild("gpu").orElseGet(() -> pci.addChild("gpu"));
    gpu.setIfAbsent("dev", nvmlGpu.index())
        .setIfAbsent("sm", nvmlGpu.sm())
        .setIfAbsent("model", nvmlGpu.model());
    if (gpu.children("nvlink").isEmpty()) {
      nvmlGpu.links().stream()
          .collect(groupingBy(link -> link, LinkedHashMap::new, counting()))
          .forEach(
              (link, count) ->
                  gpu.addChild("nvlink")
                      .setIfAbsent("target", link.busId().isEmpty() ? "ffff:ff:ff.0" : link.busId())
                      .setIfAbsent("count", count)
                      .setIfAbsent("tclass", remoteClass(link)));
    }
  }

  /**
   * Returns the PCI class of an NVLink's remote end. An end that neither NVML nor sysfs knows is
   * assumed to be an NVSwitch, because a virtual machine does not see those.
   */
  private String remoteClass(Nvml.NvmlLink link) {
    boolean isGpu = gpus.stream().anyMatch(gpu -> gpu.busId().equals(link.busId()));
    String listed = isGpu ? COMPUTE_GPU_CLASS : function(link.busId()).readText("class");
    return switch (link.remoteType()) {
      case GPU -> COMPUTE_GPU_CLASS;
      case CPU -> "0x068001";
      case SWITCH -> SystemXml.NVSWITCH_CLASS;
      case UNKNOWN -> listed.isEmpty() ? SystemXml.NVSWITCH_CLASS : listed;
    };
  }

  private void addGpusFromSysfs() {
    sys.resolve("bus/pci/devices").list().stream()
        .filter(
            f ->
                f.readText("vendor").equals(NVIDIA)
                    && f.readText("class").startsWith(SystemXml.GPU_CLASS))
        .limit(Topology.MAX_GPUS)
        .forEach(function -> pciElement(function.name(), function.pciPath()));
  }

  private void addRdmaPorts() {
    for (Sysfs adapter : sys.resolve("class/infiniband").list()) {
      for (Sysfs port : adapter.resolve("ports").list()) {
        String state = port.readText("state").replaceFirst("^\\d+: ", "");
        addNet(adapter, port.name(), 1000 * port.readNumber("rate"), state);
      }
    }
  }

  /**
   * Adds the interfaces that have their own hardware. It skips bridges, tunnels and the interfaces
   * of RDMA ports.
   */
  private void addInterfaces() {
    for (Sysfs link : sys.resolve("class/net").list()) {
      if (link.resolve("device").exists() && link.resolve("device/infiniband").list().isEmpty()) {
        String state = link.readText("operstate").toUpperCase(Locale.ROOT).replace("UNKNOWN", "");
        addNet(link, "0", link.readNumber("speed"), state);
      }
    }
  }

  private void addNet(Sysfs device, String port, double megabits, String state) {
    if (netCount == Topology.MAX_NICS / 2) {
      return; // There may be hundreds of VFs. Half of the limit is reserved for the file's NICs.
    }
    List<Sysfs> pciPath = device.resolve("device").pciPath();
    XmlElement parent =
        pciPath.isEmpty() ? cpuElement("-1") : pciElement(pciPath.getFirst().name(), pciPath);
    detected.add(parent);
    XmlElement nic = parent.firstChild("nic").orElseGet(() -> parent.addChild("nic"));
    XmlElement net =
        nic.children("net").stream()
            .filter(old -> old.attribute("name").equals(device.name()))
            .filter(old -> old.attribute("port").isEmpty() || old.attribute("port").equals(port))
            .findFirst()
            .orElseGet(() -> nic.addChild("net"));
    net.attributes.remove("state"); // The state in a dumped file is stale.
    net.setIfAbsent("name", device.name())
        .setIfAbsent("dev", netCount++)
        .setIfAbsent("port", port)
        .setIfAbsent("state", state);
    net.setIfAbsent("speed", megabits > 0 && megabits < 1e9 ? (int) megabits : "");
  }

  /**
   * Returns the {@code <pci>} element of a device or switch. A new element is added under its
   * parent switch or CPU.
   */
  private XmlElement pciElement(String busId, List<Sysfs> pciPath) {
    XmlElement pci = pciByBusId.get(busId);
    if (pci == null) {
      // A switch appears as two PCI functions: its downstream port and its upstream port.
      XmlElement parent =
          pciPath.size() > 2
              ? pciElement(pciPath.get(2).name(), pciPath.subList(2, pciPath.size()))
              : cpuElement(function(busId).readText("numa_node"));
      pci = parent.addChild("pci").setIfAbsent("busid", busId);
      pciByBusId.put(busId, pci);
    }
    detected.add(pci);
    if (!pciPath.isEmpty()) {
      for (String key :
          List.of("class", "vendor", "device", "subsystem_vendor", "subsystem_device")) {
        pci.setIfAbsent(key, pciPath.getFirst().readText(key));
      }
      pci.setIfAbsent("link_speed", minOfLinkEnds(pciPath, "max_link_speed"));
      pci.setIfAbsent("link_width", minOfLinkEnds(pciPath, "max_link_width"));
    }
    return pci;
  }

  /**
   * Returns the smaller of a sysfs attribute's values at the two ends of a link. Callers pass the
   * maximum speed or width, because an idle GPU lowers the current one.
   */
  private static String minOfLinkEnds(List<Sysfs> pciPath, String file) {
    return pciPath.stream()
        .limit(2)
        .filter(end -> end.readNumber(file) > 0)
        .min((a, b) -> Double.compare(a.readNumber(file), b.readNumber(file)))
        .map(end -> end.readText(file))
        .orElse("");
  }

  /**
   * Returns the {@code <cpu>} element of a NUMA node. Linux reports -1 if the firmware names no
   * node, which on a single-node machine means node 0.
   */
  private XmlElement cpuElement(String numaNode) {
    boolean isKnown = numaNode.matches("\\d+");
    String id =
        isKnown ? numaNode : sys.readText("devices/system/node/online").equals("0") ? "0" : "-1";
    return system.children("cpu").stream()
        .filter(cpu -> cpu.attribute("numaid").equals(id))
        .findFirst()
        .orElseGet(() -> system.addChild("cpu").setIfAbsent("numaid", id));
  }

  private void addAffinity(XmlElement cpu) {
    cpu.setIfAbsent(
        "affinity",
        sys.readText("devices/system/node/node" + cpu.intAttribute("numaid", -1) + "/cpumap"));
  }

  /**
   * Removes the subtrees in which no device was detected, and returns whether this element is such
   * a subtree too.
   */
  private boolean prune(XmlElement element) {
    element.children.removeIf(child -> child.name.matches("cpu|pci") && prune(child));
    return !detected.contains(element) && element.children("pci").isEmpty();
  }

  private Sysfs function(String busId) {
    return sys.resolve("bus/pci/devices/" + busId);
  }
}
