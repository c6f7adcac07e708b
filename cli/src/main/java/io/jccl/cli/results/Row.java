package io.jccl.cli.results;

import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary.Point;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The results for one size of a benchmark: out of place, in place or both.
 *
 * @param op empty if there is no reduction
 * @param error a count of wrong values or, in old versions, the largest difference; null if the
 *     values were not checked
 */
record Row(
    Line line,
    long bytes,
    String type,
    String op,
    @Nullable Point outOfPlace,
    @Nullable Point inPlace,
    @Nullable Double error) {
  Row {
    line = line.quoted();
    op = op.equals("none") ? "" : op;
  }

  Stream<Point> timings() {
    return Stream.of(outOfPlace, inPlace).filter(Objects::nonNull);
  }

  /** Returns a key that is equal for rows that differ only in size. */
  String series() {
    return type + " " + op;
  }

  /**
   * Whether the row had wrong values. An error below 1 may be rounding, which only the test's own
   * summary can decide.
   */
  boolean isWrong() {
    return error != null && (error >= 1 || error.isNaN());
  }

  /** Parses a cell. Anything but a finite number, such as C's "nan" and "inf", gives NaN. */
  static double number(String cell) {
    double value = RowParser.isNumber(cell) ? Double.parseDouble(cell) : Double.NaN;
    return Double.isFinite(value) ? value : Double.NaN;
  }

  /** Returns a measurement, or null if the time or the bandwidth is NaN or negative. */
  static @Nullable Point timing(long bytes, double micros, double busbw) {
    return micros >= 0 && busbw >= 0 ? new Point(bytes, micros, busbw) : null;
  }

  /** Returns the greater of a row's error so far and the error in a cell. */
  static @Nullable Double maxError(@Nullable Double error, @Nullable String cell) {
    if (cell == null || cell.equals(RowParser.UNKNOWN)) {
      return error;
    }
    return Math.max(error == null ? 0 : error, number(cell));
  }
}
