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

/** Finds topologies among the lines: NCCL's XML, or the matrix of {@code nvidia-smi topo -m}. */
final class TopologyFinder {
  /** More are each rank's copy, or cannot be told apart anyway. */
  private static final int MOST = 32;

  /** A matrix and its legend, with room for lines of others in between. */
  private static final int MATRIX_LINES = 700;

  private static final int MOST_CHARACTERS = 4 << 20;

  private final Consumer<Finding> complaints;
  private final List<MachineTopology> machines = new ArrayList<>();
  private final StringBuilder text = new StringBuilder();
  private @Nullable Line first;
  private boolean isXml;
  private int openRoots;
  private long lastLine;
  private int begun;

  TopologyFinder(Consumer<Finding> complaints) {
    this.complaints = complaints;
  }

  /** True if the line begins a topology. */
  boolean read(Line line) {
    String more = line.text();
    boolean opensXml = more.contains("<system version=");
    // The ranks of a job print at once, and the first one's topology is picked from among them.
    boolean opens =
        ((opensXml && openRoots == 0)
                || (first == null
                    && more.contains("GPU0")
                    && TopologyReader.containsTopology(more)))
            && begun < MOST;
    if (opens) {
      end();
      begun++;
      first = line.quoted();
      isXml = opensXml;
      lastLine = line.line();
    }
    if (first != null) {
      text.repeat('\n', Math.clamp(line.line() - lastLine, 0, MOST_CHARACTERS)).append(more);
      lastLine = line.line();
      openRoots += isXml ? (opensXml ? 1 : 0) - (more.contains("</system>") ? 1 : 0) : 0;
      boolean isOver = isXml ? openRoots == 0 : lastLine - first.line() > MATRIX_LINES;
      if (isOver || text.length() > MOST_CHARACTERS) {
        end();
      }
    }
    return opens;
  }

  /** Follows a topology's last line, or a file's. */
  void end() {
    if (first != null) {
      try {
        machines.add(
            new MachineTopology(
                TopologyReader.read(new InputFile(first.file(), text.toString())), first));
      } catch (IllegalArgumentException e) {
        complaints.accept(
            Finding.warning(
                "unreadable-topology", renumbered(String.valueOf(e.getMessage()), first)));
      }
    }
    first = null;
    openRoots = 0;
    text.setLength(0);
  }

  /** The message with its line counted from the start of the file. */
  private static String renumbered(String message, Line first) {
    Matcher place = Pattern.compile(Pattern.quote(first.file()) + ":(\\d+)").matcher(message);
    return place.lookingAt()
        ? first.file()
            + ":"
            + (first.line() - 1 + Long.parseLong(place.group(1)))
            + message.substring(place.end())
        : message;
  }

  /** A run's: the nearest above it in its own file, or the first below, or the only one given. */
  Optional<MachineTopology> of(Line run) {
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

  /** What is known of a run that has no topology. */
  MachineTopology.Reading silence() {
    return MachineTopology.Reading.lacking(
        machines.isEmpty()
            ? "the links are unknown. Add the output of nvidia-smi topo -m, the file of"
                + " NCCL_TOPO_DUMP_FILE, or a log with NCCL_DEBUG=INFO"
                + " NCCL_DEBUG_SUBSYS=INIT,GRAPH,NET."
            : "there are several topologies. Give one, or put each in the file of its benchmark.");
  }

  /** What to say if there is no run. */
  Optional<Finding> idleness() {
    String text = " is a topology, with no benchmark to judge by it; jccl topo describes it";
    return machines.stream()
        .findFirst()
        .map(m -> Finding.warning("unknown-input", m.first().file() + text));
  }
}
