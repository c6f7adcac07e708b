package io.jccl.cli.results;

import java.util.List;
import java.util.Optional;

/**
 * The columns of a row's out-of-place or in-place half, which starts with time, algbw and busbw.
 *
 * @param errorColumn the index of the column with the result of the check
 * @param microsPerUnit the microseconds per unit of the time column
 */
record ColumnLayout(int width, int errorColumn, int microsPerUnit) {
  private static final List<String> ERROR_HEADINGS = List.of("#wrong", "wrong", "error", "res");

  /** Parses a table's header line. Returns empty for any other line. */
  static Optional<ColumnLayout> fromHeader(String text) {
    if (!text.contains("time algbw busbw")) {
      return Optional.empty();
    }
    List<String> headings = List.of(text.substring(text.indexOf("algbw")).split(" ", 40));
    int errorColumn = ERROR_HEADINGS.stream().mapToInt(headings::indexOf).max().orElseThrow() + 1;
    int second = headings.lastIndexOf("algbw");
    if (errorColumn == 0) {
      return Optional.empty();
    }
    // Until 2019 the header began with "bytes N type", and times were in milliseconds.
    int unit = text.contains("bytes N type") ? 1000 : 1;
    return Optional.of(new ColumnLayout(Math.max(second, errorColumn + 1), errorColumn, unit));
  }

  /**
   * Guesses the layout of a row that was pasted without its header. Only times in milliseconds had
   * three decimals.
   */
  static ColumnLayout guess(List<String> figures) {
    int unit = figures.getFirst().matches("\\d+\\.\\d{3}") ? 1000 : 1;
    return new ColumnLayout(figures.size() >= 16 ? 8 : 4, 3, unit);
  }
}
