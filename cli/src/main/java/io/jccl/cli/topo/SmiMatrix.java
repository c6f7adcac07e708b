package io.jccl.cli.topo;

import io.jccl.topology.CpuSets;
import io.jccl.topology.InputFile;
import io.jccl.topology.Route;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Finds and validates the output of {@code nvidia-smi topo -m} in a text. It splits lines into
 * words and ignores column positions, because pasting mangles tabs. Lines that are not part of the
 * matrix are skipped.
 */
final class SmiMatrix {
  private static final int MAX_LINE_LENGTH = 16_384;
  private static final Pattern GPU = Pattern.compile("(?i)GPU\\d{1,4}");
  private static final Pattern CELL =
      Pattern.compile("(?i)X|NV[1-9]\\d?|C2C|PIX|PXB|PHB|NODE|SYS|SOC");

  /** Matches the cells of {@code nvidia-smi topo -p2p}. */
  private static final Pattern P2P_STATUS = Pattern.compile("(?i)OK|[CGT]?NS|DR|U");

  private static final Pattern SEPARATOR = Pattern.compile("[\\s|;\"`*]+");

  /**
   * Detects CSV. Commas normally occur only in lists of cores; a comma after a cell means that
   * commas are separators, and that the lists are quoted.
   */
  private static final Pattern COMMA_AFTER_CELL =
      Pattern.compile("(?i)\\b(?:GPU\\d{1,4}|" + CELL.pattern() + ")[ \"]{0,4},");

  private static final Pattern QUOTED_OR_COMMA = Pattern.compile("(\"[^\"]*\"?)|,");

  /**
   * Matches a word that has merged with the next, because a terminal drops a tab that falls on its
   * right edge.
   */
  private static final Pattern BEFORE_LOST_TAB =
      Pattern.compile(
          "\\b(?:(?:GPU|NIC)\\d{1,4}(?=GPU\\d|NIC\\d|CPU\\b)"
              + "|(?:NV\\d\\d?|PIX|PXB|PHB|NODE|SYS)(?=NV\\d|PIX|PXB|PHB|NODE|SYS|N/A)"
              + "|(?:PIX|PXB|PHB|NODE|SYS)(?=\\d+[-,]\\d))");

  private static final Pattern LEGEND =
      Pattern.compile("(?i)\\b(NIC\\d{1,4}) ?:\\s{0,16}([\\w.:-]+)");

  /** A device's row. If unknown, {@code cores} is empty and {@code numa} is negative. */
  record Row(String label, String name, List<Route> routes, String cores, int numa) {
    boolean isGpu() {
      return GPU.matcher(label).matches();
    }
  }

  private record Line(int number, String tag, String text, List<String> words) {
    boolean hasCells(int from, int count) {
      return from + count <= words.size()
          && words.subList(from, from + count).stream()
              .allMatch(CELL.asMatchPredicate().or(P2P_STATUS.asMatchPredicate()));
    }
  }

  private final InputFile file;
  private final Line header;
  private final List<String> labels;
  private final Map<String, Integer> columns = new HashMap<>();
  private final Map<Integer, Line> lines = new HashMap<>();
  private final Map<String, String> legend = new HashMap<>();

  private SmiMatrix(InputFile file, Line header) {
    this.file = file;
    this.header = header;
    labels = labels(header.words);
    for (String label : labels) {
      columns.putIfAbsent(upper(label), columns.size());
    }
  }

  /** Parses the first matrix of paths in the file. Returns empty if nothing resembles a matrix. */
  static Optional<Topology> read(InputFile file) {
    List<Line> lines = lines(file);
    List<SmiMatrix> matrices = new ArrayList<>();
    Map<String, SmiMatrix> matrixByTag = new HashMap<>(); // by rank tag: output interleaves
    for (Line line : lines) {
      if (isHeader(line.words)) {
        matrices.add(new SmiMatrix(file, line));
        matrixByTag.put(line.tag, matrices.getLast());
        matrixByTag.put("", matrices.getLast()); // a logger tags only a message's first line
      } else if (matrixByTag.containsKey(line.tag)) {
        matrixByTag.get(line.tag).addLine(line);
      }
    }
    List<SmiMatrix> pathMatrices =
        matrices.stream().filter(m -> !m.lines.isEmpty() && !m.isP2pStatus()).toList();
    if (!pathMatrices.isEmpty()) {
      List<String> notes = new ArrayList<>();
      if (pathMatrices.size() > 1) {
        notes.add("The file has " + pathMatrices.size() + " matrices; this is the first.");
      }
      return Optional.of(SmiTree.topology(pathMatrices.getFirst().rows(), notes));
    }
    if (!matrices.isEmpty()) {
      SmiMatrix first = matrices.getFirst();
      throw file.parseError(
          first.header.number,
          first.isP2pStatus()
              ? "this is the peer-to-peer status of nvidia-smi topo -p2p, which says nothing of"
                  + " paths; save the output of nvidia-smi topo -m"
              : "the matrix is cut short: no row follows its header");
    }
    for (Line line : lines) {
      if (afterFirstGpu(line.words).filter(CELL.asMatchPredicate()).isPresent()) {
        throw file.parseError(line.number, "the matrix lacks its header, the line GPU0 GPU1 ...");
      }
    }
    return Optional.empty();
  }

  static boolean isHeader(String line) {
    return line.length() <= MAX_LINE_LENGTH && isHeader(words(line));
  }

  private static boolean isHeader(List<String> words) {
    return afterFirstGpu(words)
        .filter(
            next ->
                GPU.matcher(next).matches()
                    || (!CELL.matcher(next).matches()
                        && words.stream().anyMatch("Affinity"::equalsIgnoreCase)))
        .isPresent();
  }

  private static Optional<String> afterFirstGpu(List<String> words) {
    return words.stream().dropWhile(GPU.asMatchPredicate().negate()).skip(1).findFirst();
  }

  private static List<String> labels(List<String> header) {
    return header.stream()
        .dropWhile(GPU.asMatchPredicate().negate())
        .takeWhile(word -> !word.matches("(?i)CPU|NUMA|GPU|CPU_?Affinity"))
        .map(word -> word.matches("(?i)(GPU|NIC)\\d+") ? upper(word) : word)
        .toList();
  }

  private static List<Line> lines(InputFile file) {
    List<Line> lines = new ArrayList<>();
    int number = 0;
    for (String text : file.text().split("\n", -1)) {
      number++;
      if (!text.isBlank() && text.length() <= MAX_LINE_LENGTH) {
        Matcher tag = InputFile.RANK_TAG.matcher(text);
        int start = tag.lookingAt() ? tag.end() : 0;
        lines.add(new Line(number, text.substring(0, start), text, words(text.substring(start))));
      }
    }
    return lines;
  }

  private static List<String> words(String text) {
    boolean hasCommas = COMMA_AFTER_CELL.matcher(text).find();
    String spaced = hasCommas ? QUOTED_OR_COMMA.matcher(text).replaceAll(" $1") : text;
    String separated = BEFORE_LOST_TAB.matcher(spaced).replaceAll("$0 ");
    return Arrays.stream(SEPARATOR.split(separated, -1)).filter(word -> !word.isEmpty()).toList();
  }

  private void addLine(Line line) {
    for (int i = 0; i + 1 < line.words.size(); i++) {
      Integer row = columns.get(upper(line.words.get(i)));
      // After a prefix, two cells are required, so that a log message that mentions a GPU is not
      // mistaken for a row.
      int requiredCells = i == 0 ? 1 : Math.min(2, labels.size());
      if (row != null && line.hasCells(i + 1, requiredCells)) {
        List<String> cells = line.words.subList(i + 1, line.words.size());
        lines.putIfAbsent(row, new Line(line.number, line.tag, line.text, cells));
        return;
      }
    }
    Matcher entry = LEGEND.matcher(line.text);
    while (entry.find()) {
      legend.putIfAbsent(upper(entry.group(1)), entry.group(2));
    }
  }

  private boolean isP2pStatus() {
    return lines.values().stream()
        .flatMap(line -> line.words.stream().limit(labels.size()))
        .anyMatch(P2P_STATUS.asMatchPredicate());
  }

  private void checkHeader() {
    if (columns.size() < labels.size()) {
      throw file.parseError(header.number, "the header names a device twice");
    }
    long gpus = labels.stream().filter(GPU.asMatchPredicate()).count();
    if (gpus > Topology.MAX_GPUS || labels.size() - gpus > Topology.MAX_NICS) {
      throw file.parseError(
          header.number,
          "there are over %d GPUs or %d NICs".formatted(Topology.MAX_GPUS, Topology.MAX_NICS));
    }
  }

  private List<Row> rows() {
    checkHeader();
    List<Row> rows = new ArrayList<>();
    int last = header.number;
    for (String label : labels) {
      Line line = lines.get(rows.size());
      if (line == null) {
        throw file.parseError(
            last, "the matrix is cut short: the row of " + label + " should follow");
      }
      last = line.number;
      Row row = row(label, line, rows.size());
      for (int column = 0; column < rows.size(); column++) {
        Route forward = row.routes.get(column);
        Route backward = rows.get(column).routes.get(rows.size());
        if (!forward.equals(backward)) {
          throw file.parseError(
              last,
              "the matrix is asymmetric: %1$s to %2$s is %3$s, but %2$s to %1$s is %4$s"
                  .formatted(label, labels.get(column), forward, backward));
        }
      }
      rows.add(row);
    }
    return rows;
  }

  private Row row(String label, Line line, int index) {
    List<String> cells = line.words.stream().takeWhile(CELL.asMatchPredicate()).toList();
    List<String> rest = line.words.subList(cells.size(), line.words.size());
    if (cells.size() != labels.size()) {
      boolean hasUnknownCell = !rest.isEmpty() && rest.getFirst().matches("(?i)(?!N/A)[a-z].*");
      throw file.parseError(
          line.number,
          hasUnknownCell && cells.size() < labels.size()
              ? "'" + rest.getFirst() + "' is not a path; expected NV#, PIX, PXB, PHB, NODE or SYS"
              : "the row of %s %s: it has %d paths, and the header %d devices"
                      .formatted(
                          label,
                          cells.size() < labels.size() ? "is cut short" : "is too long",
                          cells.size(),
                          labels.size())
                  + " (if lines were wrapped, save the output straight to a file)");
    }
    List<Route> routes = cells.stream().map(SmiMatrix::route).toList();
    Route self = new Route(Route.RouteKind.X, 0);
    if (routes.indexOf(self) != index || routes.lastIndexOf(self) != index) {
      throw file.parseError(line.number, "the row of " + label + " needs one X, in its own column");
    }
    String cores = rest.isEmpty() ? "" : CpuSets.format(CpuSets.parse(rest.getFirst()));
    return new Row(label, legend.getOrDefault(upper(label), label), routes, cores, numa(rest));
  }

  /**
   * Returns a row's NUMA node, or -1. The columns after the paths are the cores, the NUMA nodes and
   * the GPU's own node. If GPU memory has NUMA nodes, as on Grace, they follow the CPU's node in
   * the list. Any other list of several nodes is ambiguous.
   */
  private static int numa(List<String> rest) {
    BitSet nodes = CpuSets.parse(rest.size() > 1 ? rest.get(1) : "");
    boolean hasOwnNode = rest.size() > 2 && rest.get(2).matches("\\d+");
    return nodes.cardinality() == 1 || hasOwnNode ? nodes.nextSetBit(0) : -1;
  }

  /** Parses a cell. NVIDIA drivers before 2018 printed SOC for SYS. */
  private static Route route(String cell) {
    String name = upper(cell).replace("SOC", "SYS");
    return name.startsWith("NV")
        ? new Route(Route.RouteKind.NV, Integer.parseInt(name.substring(2)))
        : new Route(Route.RouteKind.valueOf(name), 0);
  }

  private static String upper(String word) {
    return word.toUpperCase(Locale.ROOT);
  }
}
