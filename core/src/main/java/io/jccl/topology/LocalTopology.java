package io.jccl.topology;

import io.jccl.os.Nvml;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** This machine's topology, both as NCCL's XML and as the graph that is parsed from the XML. */
record LocalTopology(XmlElement system, Topology topology) {
  /** Where nvidia-topologyd writes the physical topology for a virtual machine. */
  private static final Path DEFAULT_FILE = Path.of("/var/run/nvidia-topologyd/virtualTopology.xml");

  private static final Path SYSFS = Path.of("/sys");

  private static final Map<Path, LocalTopology> CACHE = new ConcurrentHashMap<>();

  static LocalTopology of(Settings settings) {
    return CACHE.computeIfAbsent(
        file(settings),
        file ->
            TopologyFiles.ifUsable(Settings.TOPO_FILE, () -> of(file, SYSFS, Nvml.LIBRARY))
                .orElseGet(() -> of(XmlElement.root("system"), SYSFS, Nvml.LIBRARY)));
  }

  /** Returns the validated contents of the topology file alone, without detecting any hardware. */
  static XmlElement fromFileOnly(Settings settings) {
    return TopologyFiles.ifUsable(
            Settings.TOPO_FILE,
            () -> {
              XmlElement system = readFile(file(settings));
              var _ = SystemXml.read(system);
              return system;
            })
        .orElseGet(() -> XmlElement.root("system"));
  }

  private static Path file(Settings settings) {
    return settings.find(Settings.TOPO_FILE).orElse(DEFAULT_FILE);
  }

  static LocalTopology of(Path file, Path sys, String nvml) {
    return of(readFile(file), sys, nvml);
  }

  private static LocalTopology of(XmlElement system, Path sys, String nvml) {
    TopologyDetector.addDetected(system, new Sysfs(sys), Nvml.gpus(nvml));
    return new LocalTopology(system, SystemXml.read(system));
  }

  /**
   * Reads the topology file. As in NCCL, a missing file is not an error, because images set the
   * variable even for containers that lack the file.
   */
  private static XmlElement readFile(Path file) {
    if (!Files.exists(file)) {
      if (!file.equals(DEFAULT_FILE)) {
        Log.warnUserOnce(
            "NCCL_TOPO_FILE names " + file + ", which does not exist; going on without it");
      }
      return XmlElement.root("system");
    }
    InputFile input = InputFile.of(file);
    return Xml.read(input, "system")
        .orElseThrow(() -> input.parseError("expected XML that starts with <system>"));
  }
}
