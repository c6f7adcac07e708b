package io.jccl.cli.results;

import static java.util.Comparator.comparingDouble;
import static java.util.stream.Collectors.toMap;

import io.jccl.cli.explain.RunSummary.Comparison;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.explain.RunSummary.Ratio;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Compares each benchmark with the first earlier one that may be of the same collective and has a
 * size in common with it.
 */
public final class BenchmarkComparer {
  private record Base(int number, BenchmarkRun run, Map<Long, Double> micros) {}

  private final List<Base> bases = new ArrayList<>();

  /** Compares the next run. Runs must be passed in order. */
  public Optional<Comparison> next(int number, BenchmarkRun run) {
    List<Point> points = run.points();
    if (points.isEmpty()) {
      return Optional.empty();
    }
    for (Base base : bases) {
      if (areAlike(base.run(), run)) {
        List<Ratio> ratios = new ArrayList<>();
        for (Point point : points) {
          Double micros = base.micros().get(point.bytes());
          if (micros != null) {
            ratios.add(new Ratio(point.bytes(), micros / point.micros()));
          }
        }
        if (!ratios.isEmpty()) {
          return Optional.of(comparison(base.number(), ratios));
        }
      }
    }
    bases.add(new Base(number, run, points.stream().collect(toMap(Point::bytes, Point::micros))));
    return Optional.empty();
  }

  private static boolean areAlike(BenchmarkRun one, BenchmarkRun other) {
    return (one.collective != null && other.collective != null)
        ? one.collective.equals(other.collective)
        : one.rows.getFirst().op().isEmpty() == other.rows.getFirst().op().isEmpty();
  }

  private static Comparison comparison(int base, List<Ratio> ratios) {
    ratios.sort(comparingDouble(Ratio::speed));
    double logs = ratios.stream().mapToDouble(ratio -> Math.log(ratio.speed())).sum();
    return new Comparison(
        base, ratios.size(), Math.exp(logs / ratios.size()), ratios.getFirst(), ratios.getLast());
  }
}
