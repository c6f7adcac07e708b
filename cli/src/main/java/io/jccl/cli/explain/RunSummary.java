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
 * One set of ranks that the input tells of. The components, and those of the records in here, are
 * JSON keys; null is what the input does not say. Bandwidths are in GB/s.
 *
 * @param rows how many measurements it has
 * @param peakBusbw the best of them, out of place or in place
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
   * What a benchmark measured.
   *
   * @param latency the smallest size above zero
   * @param checked whether it looked for wrong values
   * @param points the best for each size above zero, from the smallest
   */
  public record Figures(
      @Nullable Point latency,
      @Nullable Point outOfPlacePeak,
      @Nullable Point inPlacePeak,
      @Nullable Double averageBusbw,
      boolean checked,
      List<Point> points) {}

  /**
   * A peak beside what the links allow.
   *
   * @param limit the link that sets the rate
   * @param rate one way
   * @param healthyFrom the least that a healthy run reaches
   * @param share the peak over the rate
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
   * Speeds as multiples of an earlier run's, at the sizes that both have.
   *
   * @param run that run, from 1
   * @param speed their geometric mean
   */
  public record Comparison(int run, int sizes, double speed, Ratio worst, Ratio best) {
    @Override
    public String toString() {
      String range = " over %d sizes, from %s to %s".formatted(sizes, worst, best);
      return "%.2f times the speed of run %d%s".formatted(speed, run, sizes > 1 ? range : "");
    }
  }

  /** One size of a comparison. */
  public record Ratio(long bytes, double speed) {
    @Override
    public String toString() {
      return "%.2f at %s".formatted(speed, Units.bytes(bytes));
    }
  }

  /**
   * What a log says of how the ranks were connected.
   *
   * @param network the one that was chosen, which carries data only between machines
   * @param transports those through which data is seen to go
   * @param ready how many ranks are seen to finish init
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

  /** What is known beyond the title, in words, by heading. */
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
