package io.jccl.cli.topo;

import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;

/** Reads a saved topology: NCCL's XML, or the output of {@code nvidia-smi topo -m}. */
public final class TopologyReader {
  private TopologyReader() {}

  /** Parses either format. The exception for a bad file gives the line and the cause. */
  public static Topology read(InputFile file) {
    return Topology.fromXml(file)
        .or(() -> SmiMatrix.read(file))
        .orElseThrow(
            () ->
                file.parseError(
                    (file.text().isBlank() ? "it is empty" : "it contains no topology")
                        + "; expected NCCL's topology XML, which starts with <system>, or the"
                        + " output of nvidia-smi topo -m"));
  }

  /** Whether a text, or a single line, contains the start of either format. Nothing is parsed. */
  public static boolean containsTopology(String text) {
    return text.contains("<system version=")
        || text.lines()
            .filter(line -> line.contains("GPU0"))
            .anyMatch(line -> SmiMatrix.isHeader(line.substring(line.indexOf("GPU0"))));
  }
}
