package io.jccl.topology;

import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/** {@code NCCL_TOPO_FILE}, {@code NCCL_GRAPH_FILE} and the two settings that dump them. */
public final class TopologyFiles {
  private TopologyFiles() {}

  /**
   * For a job without GPUs: checks the files that are given, and on rank 0 dumps the whole machine.
   * With none of the four settings it does nothing.
   */
  public static void honour(Settings settings, boolean isRankZero) {
    if (settings.raw(Settings.TOPO_FILE).isPresent()) {
      var _ = LocalTopology.given(settings);
    }
    Optional<GraphXml> graphs = graphs(settings);
    if (isRankZero
        && (settings.raw(Settings.TOPO_DUMP_FILE).isPresent()
            || settings.raw(Settings.GRAPH_DUMP_FILE).isPresent())) {
      Topology topology = Topology.live(settings);
      dump(settings, paths(topology, topology.allGpus(), graphs));
    }
  }

  /** What {@code NCCL_GRAPH_FILE} names. */
  public static Optional<GraphXml> graphs(Settings settings) {
    return settings
        .find(Settings.GRAPH_FILE)
        .flatMap(file -> ifUsable(Settings.GRAPH_FILE, () -> GraphXml.read(InputFile.of(file))));
  }

  /** A job's paths: the file's if they fit its GPUs, and else the search's. */
  static RingsAndTrees paths(Topology topology, List<Integer> gpus, Optional<GraphXml> graphs) {
    return ifUsable(Settings.GRAPH_FILE, () -> RingsAndTrees.of(topology, gpus, graphs))
        .orElseGet(() -> RingsAndTrees.of(topology, gpus, Optional.empty()));
  }

  /**
   * What is made of a setting's file; empty, after a warning, if the file cannot be used. NCCL
   * takes many files that jccl does not, so only {@link UnbalancedXmlException} stops a job.
   */
  static <T> Optional<T> ifUsable(Setting<Path> setting, Supplier<T> reader) {
    try {
      return Optional.of(reader.get());
    } catch (UnbalancedXmlException e) {
      throw new IllegalArgumentException(setting.name() + ": " + e.getMessage(), e);
    } catch (IllegalArgumentException e) {
      Log.advise(setting.name() + " cannot be used: " + e.getMessage() + ". Going on without it");
      return Optional.empty();
    }
  }

  /** Writes the dumps that the settings ask for, of this machine and these paths through it. */
  public static void dump(Settings settings, RingsAndTrees paths) {
    LocalTopology local = LocalTopology.of(settings);
    settings
        .find(Settings.TOPO_DUMP_FILE)
        .ifPresent(file -> write(Settings.TOPO_DUMP_FILE, file, Xml.text(local.system())));
    settings
        .find(Settings.GRAPH_DUMP_FILE)
        .ifPresent(
            file -> write(Settings.GRAPH_DUMP_FILE, file, GraphXml.text(local.topology(), paths)));
  }

  /** As in NCCL, a dump that fails does not end the job. */
  private static void write(Setting<Path> setting, Path file, String text) {
    try {
      Files.writeString(file, text);
    } catch (IOException e) {
      Log.advise(
          "%s=%s cannot be written (%s). Going on without the dump"
              .formatted(setting.name(), file, e));
    }
  }
}
