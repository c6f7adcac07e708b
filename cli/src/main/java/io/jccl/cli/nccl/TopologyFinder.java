package io.jccl.cli.nccl;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.topo.TopologyReader;
import io.jccl.topology.InputFile;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds topologies in the input: NCCL's XML, or the matrix of {@code nvidia-smi topo -m}. */
final class TopologyFinder {
  /**
   * Further topologies are ignored. They are per-rank copies, or cannot be matched to runs anyway.
   */
  private static final int MAX_TOPOLOGIES = 32;

  /** Enough lines for a matrix and its legend, with other output in between. */
  private static final int MAX_MATRIX_LINES = 700;

  private static final int MAX_CHARACTERS = 4 << 20;

  private final Consumer<Finding> warnings;
  private final List<MachineTopology> machines = new ArrayList<>();
  private final StringBuilder text = new StringBuilder();
  private @Nullable Line first;
  private boolean isXml;
  private int openRoots;
  private long lastLine;
  private int topologyCount;

  TopologyFinder(Consumer<Finding> warnings) {
    this.warnings = warnings;
  }

  /** Consumes a line, and returns true if it starts a topology. */
  boolean read(Line line) {
    String lineText = line.text();
    boolean opensXml = lineText.contains("<system version=");
    // The ranks of a job print concurrently. Their lines are collected together, and the parser
    // picks out the first rank's topology.
    boolean opens =
        ((opensXml && openRoots == 0)
                || (first == null
                    && lineText.contains("GPU0")
                    && TopologyReader.containsTopology(lineText)))
            && topologyCount < MAX_TOPOLOGIES;
    if (opens) {
      end();
      topologyCount++;
      first = line.quoted();
      isXml = opensXml;
      lastLine = line.line();
    }
    if (first != null) {
      text.repeat('\n', Math.clamp(line.line() - lastLine, 0, MAX_CHARACTERS)).append(lineText);
      lastLine = line.line();
      openRoots += isXml ? (opensXml ? 1 : 0) - (lineText.contains("</system>") ? 1 : 0) : 0;
      boolean isOver = isXml ? openRoots == 0 : lastLine - first.line() > MAX_MATRIX_LINES;
      if (isOver || text.length() > MAX_CHARACTERS) {
        end();
      }
    }
    return opens;
  }

  /** Parses the collected text. It is called after the last line of a topology or of a file. */
  void end() {
    if (first != null) {
      try {
        machines.add(
            new MachineTopology(
                TopologyReader.read(new InputFile(first.file(), text.toString())), first));
      } catch (IllegalArgumentException e) {
        warnings.accept(
            Finding.warning(
                "unreadable-topology", renumbered(String.valueOf(e.getMessage()), first)));
      }
    }
    first = null;
    openRoots = 0;
    text.setLength(0);
  }

  /** Rewrites the line number in a parser's message to count from the start of the file. */
  private static String renumbered(String message, Line first) {
    Matcher location = Pattern.compile(Pattern.quote(first.file()) + ":(\\d+)").matcher(message);
    return location.lookingAt()
        ? first.file()
            + ":"
            + (first.line() - 1 + Long.parseLong(location.group(1)))
            + message.substring(location.end())
        : message;
  }

  /**
   * Returns a run's topology: the nearest one above the run in its file, or else the first one
   * below. If the file has none, the input's only topology is used.
   */
  Optional<MachineTopology> topologyFor(Line run) {
    List<MachineTopology> own =
        machines.stream().filter(m -> m.first().file().equals(run.file())).toList();
    if (own.isEmpty()) {
      return machines.stream().findFirst().filter(_ -> machines.size() == 1);
    }
    return own.reversed().stream()
        .filter(machine -> machine.first().line() < run.line())
        .findFirst()
        .or(() -> Optional.of(own.getFirst()));
  }

  /** Returns the reason why a run has no topology. */
  MachineTopology.CapacityLookup missingTopology() {
    return MachineTopology.CapacityLookup.unknown(
        machines.isEmpty()
            ? "the links are unknown. Add the output of nvidia-smi topo -m, the file of"
                + " NCCL_TOPO_DUMP_FILE, or a log with NCCL_DEBUG=INFO"
                + " NCCL_DEBUG_SUBSYS=INIT,GRAPH,NET."
            : "there are several topologies. Give one, or put each in the file of its benchmark.");
  }

  /** Returns the warning for input that has a topology but no run. */
  Optional<Finding> unusedTopologyWarning() {
    String text = " is a topology, but there is no benchmark to rate; jccl topo describes it";
    return machines.stream()
        .findFirst()
        .map(m -> Finding.warning("unknown-input", m.first().file() + text));
  }
}
