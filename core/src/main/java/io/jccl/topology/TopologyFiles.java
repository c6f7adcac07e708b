package io.jccl.topology;

import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** {@code NCCL_TOPO_FILE}, {@code NCCL_GRAPH_FILE} and the two settings that dump them. */
public final class TopologyFiles {
  private TopologyFiles() {}

  /**
   * For a job without GPUs: checks the files that are given, and on rank 0 dumps the whole machine.
   * With none of the four settings it does nothing.
   */
  public static void honour(Settings settings, boolean isRankZero) {
    if (settings.given(Settings.TOPO_FILE).isPresent()) {
      SystemXml.read(Survey.given(settings));
    }
    Optional<GraphXml> graphs = graphs(settings);
    if (isRankZero
        && (settings.given(Settings.TOPO_DUMP_FILE).isPresent()
            || settings.given(Settings.GRAPH_DUMP_FILE).isPresent())) {
      Topology topology = Topology.live(settings);
      dump(settings, Paths.of(topology, topology.allGpus(), graphs));
    }
  }

  /** What {@code NCCL_GRAPH_FILE} names. */
  public static Optional<GraphXml> graphs(Settings settings) {
    Optional<Path> file = settings.find(Settings.GRAPH_FILE);
    if (file.isEmpty()) {
      return Optional.empty();
    }
    try {
      return Optional.of(GraphXml.read(Source.of(file.get())));
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("NCCL_GRAPH_FILE: " + e.getMessage(), e);
    }
  }

  /** Writes the dumps that the settings ask for, of this machine and these paths through it. */
  public static void dump(Settings settings, Paths paths) {
    Survey survey = Survey.of(settings);
    settings
        .find(Settings.TOPO_DUMP_FILE)
        .ifPresent(file -> write(file, Xml.text(survey.system())));
    settings
        .find(Settings.GRAPH_DUMP_FILE)
        .ifPresent(file -> write(file, GraphXml.text(survey.topology(), paths)));
  }

  /** As in NCCL, a dump that fails does not end the job. */
  private static void write(Path file, String text) {
    try {
      Files.writeString(file, text);
    } catch (IOException e) {
      Log.advise("cannot write the dump " + file + " (" + e + ")");
    }
  }
}
