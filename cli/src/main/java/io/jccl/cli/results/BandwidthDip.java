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
  private static final double DIP_FRACTION = 0.65;

  /** Below this fraction of the peak, times are dominated by latency and its jitter. */
  private static final double MIN_PEAK_FRACTION = 0.05;

  /**
   * The lowest bandwidth that is compared, in GB/s. Below it, the two printed decimals are too
   * coarse.
   */
  private static final double MIN_BUSBW = 0.1;

  /** Reports the run's deepest dip, if it has any. */
  static Optional<Finding> findDeepest(BenchmarkRun run) {
    double floor =
        Math.max(MIN_BUSBW, MIN_PEAK_FRACTION * run.peak().map(Point::busbw).orElse(0.0));
    List<BandwidthDip> dips = new ArrayList<>();
    run.rows.stream()
        .collect(groupingBy(Row::series, LinkedHashMap::new, toList()))
        .forEach((_, series) -> find(series, floor, dips));
    return dips.stream()
        .min(
            comparing(BandwidthDip::affectsOneTimingOnly)
                .thenComparing(dip -> minBusbw(dip.row) / maxBusbw(dip.before)))
        .map(deepest -> deepest.finding(run, dips.size()));
  }

  private static void find(List<Row> series, double floor, List<BandwidthDip> dips) {
    BinaryOperator<Row> better = BinaryOperator.maxBy(comparingDouble(BandwidthDip::maxBusbw));
    TreeMap<Long, Row> bySize = new TreeMap<>();
    series.forEach(row -> bySize.merge(row.bytes(), row, better));
    Row best = bySize.firstEntry().getValue();
    for (Row row : bySize.values()) {
      if (maxBusbw(best) >= floor
          && row.bytes() > best.bytes()
          && minBusbw(row) < DIP_FRACTION * maxBusbw(best)) {
        dips.add(new BandwidthDip(best, row));
      }
      best = better.apply(best, row);
    }
  }

  private static double maxBusbw(Row row) {
    return row.timings().mapToDouble(Point::busbw).max().orElseThrow();
  }

  private static double minBusbw(Row row) {
    return row.timings().mapToDouble(Point::busbw).min().orElseThrow();
  }

  private boolean affectsOneTimingOnly() {
    return maxBusbw(row) >= DIP_FRACTION * maxBusbw(before);
  }

  private Finding finding(BenchmarkRun run, int count) {
    String text =
        "Bus bandwidth falls from %s at %s to %s at %s%s."
            .formatted(
                Units.rate(maxBusbw(before)),
                Units.bytes(before.bytes()),
                Units.rate(minBusbw(row)),
                Units.bytes(row.bytes()),
                count > 1 ? "; it is low in " + count + " rows" : "");
    Optional<String> benignCause = benignCause(run);
    return Finding.of(
            "bandwidth-dip", benignCause.isEmpty() ? Severity.WARNING : Severity.INFO, text)
        .withEvidence(List.of(before.line(), row.line()))
        .withAdvice(
            benignCause.orElse(
                "The library changes its algorithm or protocol near that size and chooses badly, or"
                    + " other work used the links."),
            run.isOnHostMemory()
                ? "Repeat the run on an idle machine. A dip that stays near the size of a cache is normal."
                : "Repeat the run. If the dip stays, time that size with NCCL_ALGO=Ring and Tree, and"
                    + " with NCCL_PROTO=Simple and LL128.");
  }

  private Optional<String> benignCause(BenchmarkRun run) {
    if (run.isOnHostMemory()) {
      return Optional.of("On host memory, buffers that outgrow a cache are slower.");
    }
    if (run.sharesGpus()) {
      return Optional.of("Ranks that share a GPU wait for their turns on it.");
    }
    return Optional.of("Only one of the row's two timings is low, so something disturbed it.")
        .filter(_ -> affectsOneTimingOnly());
  }
}
