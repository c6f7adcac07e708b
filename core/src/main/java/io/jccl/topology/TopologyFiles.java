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

/** Handles {@code NCCL_TOPO_FILE}, {@code NCCL_GRAPH_FILE} and the two matching dump settings. */
public final class TopologyFiles {
  private TopologyFiles() {}

  /**
   * Applies the settings when there are no GPUs to order, because the job has none or the machine's
   * ranks share one. It validates the given files, and on rank 0 dumps the whole machine. It does
   * nothing if none of the four settings is set.
   */
  public static void validateAndDump(Settings settings, boolean isRankZero) {
    if (settings.raw(Settings.TOPO_FILE).isPresent()) {
      var _ = LocalTopology.fromFileOnly(settings);
    }
    Optional<GraphXml> graphs = graphs(settings);
    if (isRankZero
        && (settings.raw(Settings.TOPO_DUMP_FILE).isPresent()
            || settings.raw(Settings.GRAPH_DUMP_FILE).isPresent())) {
      Topology topology = Topology.detect(settings);
      dump(settings, ringsAndTrees(topology, topology.allGpus(), graphs));
    }
  }

  /** Returns the parsed {@code NCCL_GRAPH_FILE}, if it is set and usable. */
  public static Optional<GraphXml> graphs(Settings settings) {
    return settings
        .find(Settings.GRAPH_FILE)
        .flatMap(file -> ifUsable(Settings.GRAPH_FILE, () -> GraphXml.read(InputFile.of(file))));
  }

  /**
   * Returns the graph file's rings and trees if they cover the job's GPUs, and otherwise searches.
   */
  static RingsAndTrees ringsAndTrees(
      Topology topology, List<Integer> gpus, Optional<GraphXml> graphs) {
    return ifUsable(Settings.GRAPH_FILE, () -> RingsAndTrees.of(topology, gpus, graphs))
        .orElseGet(() -> RingsAndTrees.of(topology, gpus, Optional.empty()));
  }

  /**
   * Runs the reader of a setting's file. If the file cannot be used, this logs a warning and
   * returns empty. NCCL accepts many files that jccl does not, so only an {@link
   * UnbalancedXmlException} stops a job.
   */
  static <T> Optional<T> ifUsable(Setting<Path> setting, Supplier<T> reader) {
    try {
      return Optional.of(reader.get());
    } catch (UnbalancedXmlException e) {
      throw new IllegalArgumentException(setting.name() + ": " + e.getMessage(), e);
    } catch (IllegalArgumentException e) {
      Log.warnUserOnce(
          setting.name() + " cannot be used: " + e.getMessage() + ". Going on without it");
      return Optional.empty();
    }
  }

  /** Dumps this machine's topology and the given rings and trees, if the settings ask for it. */
  public static void dump(Settings settings, RingsAndTrees ringsAndTrees) {
    LocalTopology local = LocalTopology.of(settings);
    settings
        .find(Settings.TOPO_DUMP_FILE)
        .ifPresent(file -> write(Settings.TOPO_DUMP_FILE, file, Xml.format(local.system())));
    settings
        .find(Settings.GRAPH_DUMP_FILE)
        .ifPresent(
            file ->
                write(
                    Settings.GRAPH_DUMP_FILE,
                    file,
                    GraphXml.format(local.topology(), ringsAndTrees)));
  }

  /** As in NCCL, a dump that fails does not end the job. */
  private static void write(Setting<Path> setting, Path file, String text) {
    try {
      Files.writeString(file, text);
    } catch (IOException e) {
      Log.warnUserOnce(
          "%s=%s cannot be written (%s). Going on without the dump"
              .formatted(setting.name(), file, e));
    }
  }
}
