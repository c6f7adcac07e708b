package io.jccl.cli.results;

import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary.Point;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One size of a benchmark, with at least one half.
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

  Stream<Point> halves() {
    return Stream.of(outOfPlace, inPlace).filter(Objects::nonNull);
  }

  /** Rows of the same series differ in size alone. */
  String series() {
    return type + " " + op;
  }

  /** A smaller difference may be rounding, which only the test's own verdict can tell. */
  boolean isWrong() {
    return error != null && (error >= 1 || error.isNaN());
  }

  /** A cell's number. C prints "nan" and "inf", which are NaN here. */
  static double number(String cell) {
    double value = RowParser.isNumber(cell) ? Double.parseDouble(cell) : Double.NaN;
    return Double.isFinite(value) ? value : Double.NaN;
  }

  /** Null unless both are numbers. */
  static @Nullable Point half(long bytes, double micros, double busbw) {
    return micros >= 0 && busbw >= 0 ? new Point(bytes, micros, busbw) : null;
  }

  /** The greater of a row's error so far and a half's. */
  static @Nullable Double worse(@Nullable Double error, @Nullable String cell) {
    if (cell == null || cell.equals(RowParser.UNKNOWN)) {
      return error;
    }
    return Math.max(error == null ? 0 : error, number(cell));
  }
}
