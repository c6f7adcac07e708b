package io.jccl.cli.results;

import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary.Point;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Assembles one table row from its pieces. nccl-tests prints a row in three pieces (the key
 * columns, the out-of-place half and the in-place half), and a log line may follow each. The key
 * columns are inferred from the row, because the header names some that rows leave blank.
 */
final class RowParser {
  static final String UNKNOWN = "N/A";

  private static final int MAX_LENGTH = 600;
  private static final int MIN_CELLS_PER_HALF = 4;
  private static final Pattern KEY =
      Pattern.compile(
          "(?<![\\w.])(\\d{1,18}) \\d{1,18}"
              + " (u?int\\d{0,2}|char|half|b?float\\d{0,2}|double|fp?8_?e\\dm\\d)(?:"
              + " (sum|prod|max|min|avg|mulsum|none))?");
  private static final Pattern NUMBER =
      Pattern.compile("-?\\d{1,18}(\\.\\d{0,30})?([eE][+-]?\\d{1,3})?");
  private static final Pattern WORD_CELL = Pattern.compile("N/A|-?(nan|inf)");

  private final long bytes;
  private final String type;
  private final String op;
  private final Line key;

  /** The number of words that a launcher puts before each line. */
  private final int prefixWords;

  /** A launcher's tag, such as {@code [0]}, which it may repeat before each piece of a line. */
  private final @Nullable String tag;

  private final List<String> cells = new ArrayList<>();

  private RowParser(Line line, Matcher found) {
    bytes = Long.parseLong(found.group(1));
    type = found.group(2);
    op = found.group(3) == null ? "" : found.group(3);
    key = line.withText(found.group());
    prefixWords = (int) line.text().chars().limit(found.start()).filter(c -> c == ' ').count();
    String prefix = line.text().substring(0, found.start()).strip();
    String last = prefix.substring(prefix.lastIndexOf(' ') + 1);
    tag = last.endsWith("]") || last.endsWith(":") ? last : null;
  }

  /** Returns a parser for the row that starts on this line, or null if none does. */
  static @Nullable RowParser begin(Line line) {
    String text = line.text();
    int length = Math.min(text.length(), MAX_LENGTH);
    Matcher found = hasTwoNumbers(text, length) ? KEY.matcher(text).region(0, length) : null;
    if (found == null || !found.find()) {
      return null;
    }
    RowParser row = new RowParser(line, found);
    String rest = row.untagged(text.substring(found.end(), length));
    if (rest.startsWith(" ")) {
      row.addCells(rest.substring(1));
    }
    return row;
  }

  private String untagged(String text) {
    return tag == null ? text : text.replace(tag, " ").replaceAll(" +", " ").stripTrailing();
  }

  /**
   * Whether the text has a digit, a space, a number, and then a word. This cheap test lets most
   * lines skip the regular expression.
   */
  private static boolean hasTwoNumbers(String text, int length) {
    for (int gap = text.indexOf(' '); gap > 0 && gap < length; gap = text.indexOf(' ', gap + 1)) {
      if (isDigit(text, gap - 1) && isDigit(text, gap + 1)) {
        int end = gap + 1;
        while (isDigit(text, end)) {
          end++;
        }
        if (text.startsWith(" ", end) && !isDigit(text, end + 1)) {
          return true;
        }
      }
    }
    return false;
  }

  private static boolean isDigit(String text, int index) {
    return index < text.length() && text.charAt(index) >= '0' && text.charAt(index) <= '9';
  }

  static boolean isNumber(String cell) {
    return NUMBER.matcher(cell).matches();
  }

  /** Consumes the next piece of the row, and returns false if this line is not one. */
  boolean resume(String text) {
    int start = 0;
    for (int word = 0; word <= prefixWords + 1; word++) {
      int end = text.indexOf(' ', start);
      if (isDigit(text, start) && isDigit(text, end + 1)) {
        String rest = untagged(text.substring(start, Math.min(text.length(), start + MAX_LENGTH)));
        String[] words = rest.split(" ", MIN_CELLS_PER_HALF);
        if (words.length == MIN_CELLS_PER_HALF
            && isNumber(words[0])
            && isRate(words[1], words[2])) {
          addCells(rest);
          return true;
        }
      }
      start = end + 1;
    }
    return false;
  }

  private static boolean isRate(String... cells) {
    return List.of(cells).stream()
        .allMatch(c -> isNumber(c) && c.contains(".") && !c.contains("e"));
  }

  private void addCells(String text) {
    for (String word : text.split(" ", -1)) {
      if (!isNumber(word) && !WORD_CELL.matcher(word).matches()) {
        // A log line starts with a host name, which merges with the preceding cell and makes it
        // unreadable.
        int count = cells.size();
        if (count >= 3 && isRate(cells.get(count - 2), cells.get(count - 1))) {
          cells.add(UNKNOWN);
        }
        return;
      }
      cells.add(word);
    }
  }

  /**
   * Returns the cells after the root column, if there is one. A time can look like a root, so the
   * fourth cell decides: it is a bandwidth if there is a root, and otherwise the check's result,
   * which never looks like one.
   */
  private List<String> resultCells() {
    boolean hasRoot =
        cells.size() >= MIN_CELLS_PER_HALF
            && !cells.getFirst().contains(".")
            && isRate(cells.get(3));
    return cells.subList(hasRoot ? 1 : 0, cells.size());
  }

  boolean isComplete(@Nullable ColumnLayout layout) {
    return resultCells().size() >= 2 * (layout == null ? MIN_CELLS_PER_HALF : layout.width());
  }

  Line line() {
    return key.withText(key.text() + " " + String.join(" ", cells));
  }

  /** Returns the row, or empty if neither half is complete. */
  Optional<Row> row(@Nullable ColumnLayout layout) {
    List<String> resultCells = resultCells();
    if (resultCells.size() < MIN_CELLS_PER_HALF) {
      return Optional.empty();
    }
    ColumnLayout columns = layout == null ? ColumnLayout.guess(resultCells) : layout;
    @Nullable Point[] halves = new Point[2];
    Double error = null;
    for (int half = 0; half < 2; half++) {
      int at = half * columns.width();
      if (at + columns.errorColumn() < resultCells.size()) {
        double micros = Row.number(resultCells.get(at)) * columns.microsPerUnit();
        halves[half] = Row.timing(bytes, micros, Row.number(resultCells.get(at + 2)));
        error = Row.maxError(error, resultCells.get(at + columns.errorColumn()));
      }
    }
    return Optional.of(new Row(line(), bytes, type, op, halves[0], halves[1], error))
        .filter(row -> row.timings().findAny().isPresent());
  }
}
