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
  private record Baseline(int number, BenchmarkRun run, Map<Long, Double> micros) {}

  private final List<Baseline> baselines = new ArrayList<>();

  /** Compares the next run. Runs must be passed in order. */
  public Optional<Comparison> compare(int number, BenchmarkRun run) {
    List<Point> points = run.points();
    if (points.isEmpty()) {
      return Optional.empty();
    }
    for (Baseline baseline : baselines) {
      if (mayBeSameCollective(baseline.run(), run)) {
        List<Ratio> ratios = new ArrayList<>();
        for (Point point : points) {
          Double micros = baseline.micros().get(point.bytes());
          if (micros != null) {
            ratios.add(new Ratio(point.bytes(), micros / point.micros()));
          }
        }
        if (!ratios.isEmpty()) {
          return Optional.of(comparison(baseline.number(), ratios));
        }
      }
    }
    baselines.add(
        new Baseline(number, run, points.stream().collect(toMap(Point::bytes, Point::micros))));
    return Optional.empty();
  }

  private static boolean mayBeSameCollective(BenchmarkRun one, BenchmarkRun other) {
    return (one.collective != null && other.collective != null)
        ? one.collective.equals(other.collective)
        : one.rows.getFirst().op().isEmpty() == other.rows.getFirst().op().isEmpty();
  }

  private static Comparison comparison(int baseline, List<Ratio> ratios) {
    ratios.sort(comparingDouble(Ratio::speed));
    double logs = ratios.stream().mapToDouble(ratio -> Math.log(ratio.speed())).sum();
    return new Comparison(
        baseline,
        ratios.size(),
        Math.exp(logs / ratios.size()),
        ratios.getFirst(),
        ratios.getLast());
  }
}
