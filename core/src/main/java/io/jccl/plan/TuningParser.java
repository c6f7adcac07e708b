package io.jccl.plan;

import static io.jccl.plan.TuningFile.GPU_VERSION;
import static io.jccl.plan.TuningFile.MICRO;
import static io.jccl.plan.TuningFile.TITLE;

import io.jccl.call.CallKind;
import io.jccl.plan.Tuning.Winner;
import io.jccl.schedule.Algorithm;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Parses one {@link TuningFile}. It ignores case, spacing, comments, and unrelated text before the
 * title or after the checksum.
 */
final class TuningParser {
  private static final Pattern TITLE_LINE = Pattern.compile(TITLE + " (\\d{1,9})");
  private static final Pattern MACHINES =
      Pattern.compile("machines ([1-9]\\d{0,5}) ranks ([1-9]\\d{0,3})");
  private static final Pattern PARAMETER =
      Pattern.compile(
          "(latency-us|message-us|bandwidth-gbit|burst-bytes|reduction-gbit)"
              + " (\\d{1,12}(?:\\.\\d{1,12})?)");
  private static final Pattern WINNER = Pattern.compile("(gpu-)?winner (\\w+) (\\d{1,15}) (\\w+)");
  private static final Pattern CHECKSUM = Pattern.compile("checksum (\\p{XDigit}{8})");
  private static final List<Pattern> CONTENT = List.of(MACHINES, PARAMETER, WINNER);
  private static final int MAX_RANKS = 1 << 20;

  private final Path file;
  private final SortedMap<Integer, Integer> machines = new TreeMap<>();
  private final Map<String, Double> parameters = new HashMap<>();
  private final List<Winner> winners = new ArrayList<>();
  private final List<Winner> gpuWinners = new ArrayList<>();
  private int version;

  /** The kinds of memory, collectives and sizes that have a winner. */
  private final Set<String> measuredSizes = new HashSet<>();

  TuningParser(Path file) {
    this.file = file;
  }

  Tuning parse(String text) {
    if (text.indexOf(0) >= 0) {
      throw invalid("is binary or UTF-16; expected the text that jccl tune wrote, in UTF-8");
    }
    List<String> lines = text.lines().map(TuningParser::normalize).toList();
    int title = findTitle(lines);
    int end = lines.size() - 1;
    while (end > title && !CHECKSUM.matcher(lines.get(end)).matches()) {
      end--;
    }
    if (end == title) {
      throw invalid("is cut short: its last line, the checksum, is missing or damaged");
    }
    for (int i = 0; i < lines.size(); i++) {
      String line = lines.get(i);
      if (i <= title || i >= end) {
        if (CONTENT.stream().anyMatch(form -> form.matcher(line).matches())) {
          throw invalid(
              "is damaged: line " + (i + 1) + " belongs between the title and the checksum");
        }
      } else if (!line.isEmpty() && !parseLine(line)) {
        throw invalid("is damaged: line " + (i + 1) + " is not understood, or gives a value twice");
      }
    }
    Tuning tuning = tuning();
    String expected = "checksum " + TuningFile.checksum(tuning);
    if (!lines.get(end).equals(expected)) {
      throw invalid(
          "is damaged: it does not match its checksum. If you changed it on purpose, end it with '"
              + expected
              + "'");
    }
    return tuning;
  }

  private static String normalize(String line) {
    return line.split("#", 2)[0].replaceAll("[\\h\uFEFF]+", " ").strip().toLowerCase(Locale.ROOT);
  }

  /** Returns the index of the title line. */
  private int findTitle(List<String> lines) {
    for (int i = 0; i < lines.size(); i++) {
      Matcher title = TITLE_LINE.matcher(lines.get(i));
      if (title.matches()) {
        version = Integer.parseInt(title.group(1));
        if (version < 1 || version > GPU_VERSION) {
          throw invalid(
              "has format version %s, and this jccl reads versions 1 to %d; run its jccl tune"
                  .formatted(title.group(1), GPU_VERSION));
        }
        return i;
      }
    }
    throw invalid("is not from jccl tune, or is damaged: it has no line such as '" + TITLE + " 1'");
  }

  /** Parses one line, and returns whether it is valid and gives a new value. */
  private boolean parseLine(String line) {
    Matcher match = MACHINES.matcher(line);
    if (match.matches()) {
      return machines.put(Integer.valueOf(match.group(2)), Integer.valueOf(match.group(1))) == null;
    }
    if (match.usePattern(PARAMETER).matches()) {
      // Ranks compare checksums, so digits that the checksum does not cover must not affect a
      // choice.
      BigDecimal value = TuningFile.rounded(new BigDecimal(match.group(2)));
      return parameters.put(match.group(1), value.doubleValue()) == null;
    }
    if (match.usePattern(WINNER).matches() && (match.group(1) == null || version >= GPU_VERSION)) {
      for (CallKind kind : CallKind.values()) {
        for (Algorithm algorithm : Algorithm.supporting(kind)) {
          if (TuningFile.nameOf(kind).equals(match.group(2))
              && algorithm.name().equalsIgnoreCase(match.group(4))) {
            return add(
                new Winner(kind, Long.parseLong(match.group(3)), algorithm),
                match.group(1) != null);
          }
        }
      }
    }
    return false;
  }

  private boolean add(Winner winner, boolean isOnGpus) {
    return measuredSizes.add(isOnGpus + " " + winner.kind() + " " + winner.bytes())
        && (isOnGpus ? gpuWinners : winners).add(winner);
  }

  private Tuning tuning() {
    long ranks =
        machines.entrySet().stream().mapToLong(e -> (long) e.getKey() * e.getValue()).sum();
    if (ranks == 0 || ranks > MAX_RANKS) {
      throw invalid("is damaged: its 'machines' lines give " + ranks + " ranks");
    }
    ClusterShape cluster = new ClusterShape(machines);
    NetworkModel network =
        cluster.machines() == 1
            ? NetworkModel.DEFAULT
            : new NetworkModel(
                parameter("latency-us") * MICRO,
                parameter("message-us") * MICRO,
                rate("bandwidth-gbit"),
                parameter("burst-bytes"),
                rate("reduction-gbit"));
    return new Tuning(cluster, network, List.copyOf(winners), List.copyOf(gpuWinners));
  }

  private double rate(String name) {
    if (parameter(name) == 0) {
      throw invalid("is damaged: its " + name + " is 0");
    }
    return parameter(name) * NetworkModel.GBIT;
  }

  private double parameter(String name) {
    Double value = parameters.get(name);
    if (value == null) {
      throw invalid("is damaged: it has no line '" + name + "'");
    }
    return value;
  }

  private IllegalArgumentException invalid(String cause) {
    return new IllegalArgumentException("the tuning file " + file + " " + cause);
  }
}
