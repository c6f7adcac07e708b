package io.jccl.topology;

import io.jccl.os.Nvml;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** This machine, as NCCL's XML and as the graph that is read from that. */
record LocalTopology(XmlElement system, Topology topology) {
  /** Where NVIDIA's service for virtual machines leaves the true topology. */
  private static final Path USUAL_FILE = Path.of("/var/run/nvidia-topologyd/virtualTopology.xml");

  private static final Path SYSFS = Path.of("/sys");

  private static final Map<Path, LocalTopology> BY_FILE = new ConcurrentHashMap<>();

  static LocalTopology of(Settings settings) {
    return BY_FILE.computeIfAbsent(
        file(settings),
        file ->
            TopologyFiles.ifUsable(Settings.TOPO_FILE, () -> of(file, SYSFS, Nvml.LIBRARY))
                .orElseGet(() -> of(XmlElement.root("system"), SYSFS, Nvml.LIBRARY)));
  }

  /** What the user's file says, with nothing detected. */
  static XmlElement given(Settings settings) {
    return TopologyFiles.ifUsable(
            Settings.TOPO_FILE,
            () -> {
              XmlElement system = start(file(settings));
              var _ = SystemXml.read(system);
              return system;
            })
        .orElseGet(() -> XmlElement.root("system"));
  }

  private static Path file(Settings settings) {
    return settings.find(Settings.TOPO_FILE).orElse(USUAL_FILE);
  }

  static LocalTopology of(Path file, Path sys, String nvml) {
    return of(start(file), sys, nvml);
  }

  private static LocalTopology of(XmlElement system, Path sys, String nvml) {
    TopologyDetector.complete(system, new Sysfs(sys), Nvml.gpus(nvml));
    return new LocalTopology(system, SystemXml.read(system));
  }

  /**
   * A missing file is no error in NCCL, and images set the variable for containers that lack it.
   */
  private static XmlElement start(Path file) {
    if (!Files.exists(file)) {
      if (!file.equals(USUAL_FILE)) {
        Log.advise("NCCL_TOPO_FILE names " + file + ", which does not exist; going on without it");
      }
      return XmlElement.root("system");
    }
    InputFile source = InputFile.of(file);
    return Xml.read(source, "system")
        .orElseThrow(() -> source.refusal("expected XML that starts with <system>"));
  }
}
