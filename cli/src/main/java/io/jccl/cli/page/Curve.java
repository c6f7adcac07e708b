package io.jccl.cli.page;

import io.jccl.cli.explain.RunSummary;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.explain.RunSummary.Rating;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * One line in a plot: a run, or consecutive runs of one size each, such as a script's loop
 * produces.
 *
 * @param first the number of the first run
 * @param points the measurements, in ascending order of size
 */
record Curve(int first, int last, List<Point> points, @Nullable Rating links) {
  static List<Curve> of(List<RunSummary> runs) {
    List<Curve> curves = new ArrayList<>();
    for (int number = 1; number <= runs.size(); number++) {
      RunSummary run = runs.get(number - 1);
      List<Point> points = run.benchmark() == null ? List.of() : run.benchmark().points();
      if (points.size() == 1
          && !curves.isEmpty()
          && curves.getLast().isContinuedBy(number, runs, points.getFirst())) {
        Curve curve = curves.removeLast();
        curve.points.addAll(points);
        curves.add(new Curve(curve.first, number, curve.points, curve.links));
      } else if (!points.isEmpty()) {
        curves.add(new Curve(number, number, new ArrayList<>(points), run.links()));
      }
    }
    return curves;
  }

  private boolean isContinuedBy(int number, List<RunSummary> runs, Point next) {
    return number == last + 1
        && points.size() == number - first
        && Objects.equals(runs.get(last - 1).ranks(), runs.get(last).ranks())
        && next.bytes() > points.getLast().bytes();
  }

  String name() {
    return first == last ? "Run " + first : "Runs " + first + "-" + last;
  }
}
