package io.jccl.cli.explain;

import io.jccl.cli.text.Printable;
import io.jccl.cli.text.Units;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Summarizes one benchmark run, job log or communicator in the input. The components, including
 * those of the nested records, are JSON keys, and null means unknown. Bandwidths are in GB/s.
 *
 * @param rows the number of result rows
 * @param peakBusbw the highest bus bandwidth, out of place or in place
 */
public record RunSummary(
    String title,
    @Nullable Integer ranks,
    int rows,
    @Nullable Double peakBusbw,
    @Nullable Figures benchmark,
    @Nullable Rating links,
    @Nullable Comparison comparison,
    @Nullable Setup log) {
  public RunSummary {
    title = Printable.of(title);
  }

  public RunSummary(String title, int ranks) {
    this(title, ranks, 0, null, null, null, null, null);
  }

  /** One measurement. */
  public record Point(long bytes, double micros, double busbw) {
    String time() {
      return Units.time(micros) + " at " + Units.bytes(bytes);
    }

    @Override
    public String toString() {
      return Units.rate(busbw) + " at " + Units.bytes(bytes);
    }
  }

  /**
   * The results of a benchmark.
   *
   * @param latency the measurement at the smallest size above zero
   * @param checked whether the benchmark checked for wrong values
   * @param points the fastest measurement of each size above zero, in ascending order of size
   */
  public record Figures(
      @Nullable Point latency,
      @Nullable Point outOfPlacePeak,
      @Nullable Point inPlacePeak,
      @Nullable Double averageBusbw,
      boolean checked,
      List<Point> points) {}

  /**
   * Compares a peak bus bandwidth with the capacity of the links.
   *
   * @param limit the link that sets the rate
   * @param rate the capacity in one direction
   * @param healthyFrom the lowest peak that counts as healthy
   * @param share the peak divided by the rate
   */
  public record Rating(String limit, double rate, double healthyFrom, double share) {
    public Rating {
      limit = Printable.of(limit);
    }

    @Override
    public String toString() {
      return "%s of %s GB/s, %s; expected %s to %2$s GB/s"
          .formatted(Units.percent(share), Units.number(rate), limit, Units.number(healthyFrom));
    }
  }

  /**
   * This run's speed relative to an earlier run, at the sizes that both measured.
   *
   * @param run the number of the earlier run, from 1
   * @param speed the geometric mean of the ratios
   */
  public record Comparison(int run, int sizes, double speed, Ratio worst, Ratio best) {
    @Override
    public String toString() {
      String range = " over %d sizes, from %s to %s".formatted(sizes, worst, best);
      return "%.2f times the speed of run %d%s".formatted(speed, run, sizes > 1 ? range : "");
    }
  }

  /** The relative speed at one size of a comparison. */
  public record Ratio(long bytes, double speed) {
    @Override
    public String toString() {
      return "%.2f at %s".formatted(speed, Units.bytes(bytes));
    }
  }

  /**
   * How the ranks were connected, according to a log.
   *
   * @param network the selected network, which carries data only between machines
   * @param transports the transports that the log shows in use
   * @param ready how many ranks the log shows finishing init
   */
  public record Setup(
      @Nullable String version,
      @Nullable Integer nodes,
      @Nullable Integer channels,
      @Nullable String network,
      List<String> transports,
      int ready) {
    @Override
    public String toString() {
      List<String> parts = new ArrayList<>();
      parts.add(version == null ? "version unknown" : version);
      if (nodes != null) {
        parts.add(Units.count(nodes, "node"));
      }
      if (channels != null) {
        parts.add(Units.count(channels, "channel"));
      }
      parts.add("network " + (network == null ? "unknown" : network));
      if (!transports.isEmpty()) {
        parts.add("data via " + String.join(", ", transports));
      }
      if (ready > 0) {
        parts.add("Init COMPLETE from " + Units.count(ready, "rank"));
      }
      return String.join("; ", parts);
    }
  }

  /** Returns the details to print below the title, keyed by heading. */
  public Map<String, String> facts() {
    Map<String, String> facts = new LinkedHashMap<>();
    if (benchmark != null) {
      facts.put("Rows", rows + (benchmark.checked() ? "" : "; values were not checked"));
      Point latency = benchmark.latency();
      if (latency != null) {
        facts.put("Latency", latency.time());
      }
      facts.put("Peak busbw", peaks(benchmark));
      if (benchmark.averageBusbw() != null) {
        facts.put(
            "Average", BigDecimal.valueOf(benchmark.averageBusbw()).toPlainString() + " GB/s");
      }
      facts.put("Links", links == null ? "rate unknown" : links.toString());
    }
    if (comparison != null) {
      facts.put("Compared", comparison.toString());
    }
    if (log != null) {
      facts.put("Log", log.toString());
    }
    return facts;
  }

  private static String peaks(Figures figures) {
    List<String> peaks = new ArrayList<>();
    if (figures.outOfPlacePeak() != null) {
      peaks.add(figures.outOfPlacePeak() + " out of place");
    }
    if (figures.inPlacePeak() != null) {
      peaks.add(figures.inPlacePeak() + " in place");
    }
    return String.join(", ", peaks);
  }
}
