package io.jccl.cli.results;

import static java.util.Comparator.comparing;
import static java.util.Comparator.comparingDouble;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Finding.Severity;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.text.Units;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.BinaryOperator;

/** A row whose bus bandwidth is much lower than that of a smaller size. */
record BandwidthDip(Row before, Row row) {
  /**
   * A dip falls below this fraction of the earlier bandwidth. A change of protocol costs a healthy
   * run up to a quarter.
   */
  private static final double DEEP = 0.65;

  /** Below this fraction of the peak, times are dominated by latency and its jitter. */
  private static final double MATTERS = 0.05;

  /**
   * The lowest bandwidth that is compared, in GB/s. Below it, the two printed decimals are too
   * coarse.
   */
  private static final double LEGIBLE = 0.1;

  /** Reports the run's deepest dip, if it has any. */
  static Optional<Finding> in(BenchmarkRun run) {
    double floor = Math.max(LEGIBLE, MATTERS * run.peak().map(Point::busbw).orElse(0.0));
    List<BandwidthDip> dips = new ArrayList<>();
    run.rows.stream()
        .collect(groupingBy(Row::series, LinkedHashMap::new, toList()))
        .forEach((_, series) -> find(series, floor, dips));
    return dips.stream()
        .min(
            comparing(BandwidthDip::isInOneHalf)
                .thenComparing(dip -> low(dip.row) / high(dip.before)))
        .map(deepest -> deepest.finding(run, dips.size()));
  }

  private static void find(List<Row> series, double floor, List<BandwidthDip> dips) {
    BinaryOperator<Row> better = BinaryOperator.maxBy(comparingDouble(BandwidthDip::high));
    TreeMap<Long, Row> bySize = new TreeMap<>();
    series.forEach(row -> bySize.merge(row.bytes(), row, better));
    Row best = bySize.firstEntry().getValue();
    for (Row row : bySize.values()) {
      if (high(best) >= floor && row.bytes() > best.bytes() && low(row) < DEEP * high(best)) {
        dips.add(new BandwidthDip(best, row));
      }
      best = better.apply(best, row);
    }
  }

  private static double high(Row row) {
    return row.halves().mapToDouble(Point::busbw).max().orElseThrow();
  }

  private static double low(Row row) {
    return row.halves().mapToDouble(Point::busbw).min().orElseThrow();
  }

  private boolean isInOneHalf() {
    return high(row) >= DEEP * high(before);
  }

  private Finding finding(BenchmarkRun run, int count) {
    String text =
        "Bus bandwidth falls from %s at %s to %s at %s%s."
            .formatted(
                Units.rate(high(before)),
                Units.bytes(before.bytes()),
                Units.rate(low(row)),
                Units.bytes(row.bytes()),
                count > 1 ? "; it is low in " + count + " rows" : "");
    Optional<String> excuse = excuse(run);
    return Finding.of("bandwidth-dip", excuse.isEmpty() ? Severity.WARNING : Severity.INFO, text)
        .citing(List.of(before.line(), row.line()))
        .explained(
            excuse.orElse(
                "The library changes its algorithm or protocol near that size and chooses badly, or"
                    + " other work used the links."),
            "Repeat the run. If the dip stays, time that size with NCCL_ALGO=Ring and Tree, and"
                + " with NCCL_PROTO=Simple and LL128.");
  }

  private Optional<String> excuse(BenchmarkRun run) {
    if (run.isOnHostMemory()) {
      return Optional.of("On host memory, buffers that outgrow a cache are slower.");
    }
    if (run.sharesGpus()) {
      return Optional.of("Ranks that share a GPU wait for their turns on it.");
    }
    return Optional.of("Only one of the row's two timings is low, so something disturbed it.")
        .filter(_ -> isInOneHalf());
  }
}
