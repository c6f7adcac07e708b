package io.jccl.cli.results;

import static java.util.Comparator.comparingDouble;
import static java.util.Comparator.comparingLong;

import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary.Figures;
import io.jccl.cli.explain.RunSummary.Point;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** One run of nccl-tests or {@code jccl perf}, which a reader fills in. */
public final class BenchmarkRun {
  final Line first;
  final SortedMap<Integer, ListedRank> listedRanks = new TreeMap<>();
  final List<Row> rows = new ArrayList<>();

  /** The collective's name, such as {@code all_reduce}. */
  @Nullable String collective;

  @Nullable String tool;
  @Nullable Double averageBusbw;

  /** The line with the test's parameters, if the input includes the start of the run. */
  @Nullable Line banner;

  /** The table's header line, if the input includes it. */
  @Nullable Line header;

  long maxBytes;
  boolean hasEnded;

  /** The test's summary line, if it reports wrong values. */
  @Nullable Line failedCheck;

  /** The last row, if its results were never printed. */
  @Nullable Line unfinishedRow;

  /** The evidence that several processes each ran a separate test. */
  List<Line> unjoinedEvidence = List.of();

  BenchmarkRun(Line first) {
    this.first = first.quoted();
  }

  public Line first() {
    return first;
  }

  public Optional<String> collective() {
    return Optional.ofNullable(collective);
  }

  public Optional<String> tool() {
    return Optional.ofNullable(tool);
  }

  public boolean hasEnded() {
    return hasEnded;
  }

  public int rowCount() {
    return rows.size();
  }

  public List<ListedRank> listedRanks() {
    return List.copyOf(listedRanks.values());
  }

  public Optional<Integer> ranks() {
    return listedRanks.isEmpty() ? Optional.empty() : Optional.of(listedRanks.lastKey() + 1);
  }

  /** Returns false if the device list is missing, or was shortened before pasting. */
  public boolean listsAllRanks() {
    return ranks().orElse(-1) == listedRanks.size();
  }

  /** Returns the number of hosts in the device list. */
  public long hosts() {
    return listedRanks.values().stream().map(ListedRank::host).distinct().count();
  }

  boolean isOnHostMemory() {
    return listedRanks.values().stream().anyMatch(rank -> rank.bus().equals("cpu"));
  }

  /**
   * Whether two ranks use the same GPU. Bus 0x00 is ignored: old versions print only the bus
   * number, which may be 0 for every GPU of a virtual machine.
   */
  boolean sharesGpus() {
    List<List<Object>> gpus =
        listedRanks.values().stream()
            .filter(rank -> !rank.bus().matches("cpu|0x00|"))
            .map(rank -> List.<Object>of(rank.host(), rank.device(), rank.bus()))
            .toList();
    return gpus.stream().distinct().count() < gpus.size();
  }

  /** Whether the results depend on the links between all GPUs of the run. */
  public boolean measuresLinks() {
    return !isOnHostMemory()
        && !sharesGpus()
        && unjoinedEvidence.isEmpty()
        && ranks().orElse(2) > 1
        && listedRanks.values().stream().allMatch(rank -> rank.group() == 0);
  }

  public Optional<Point> peak() {
    return best(rows.stream().flatMap(Row::timings));
  }

  /** Returns the fastest measurement of each size above zero, in ascending order of size. */
  List<Point> points() {
    SortedMap<Long, Point> points = new TreeMap<>();
    rows.stream()
        .flatMap(Row::timings)
        .filter(point -> point.bytes() > 0 && point.micros() > 0)
        .forEach(p -> points.merge(p.bytes(), p, (a, b) -> b.micros() < a.micros() ? b : a));
    return List.copyOf(points.values());
  }

  /** Summarizes the results; empty if there are no rows. */
  public Optional<Figures> figures() {
    if (rows.isEmpty()) {
      return Optional.empty();
    }
    Optional<Point> latency =
        rows.stream()
            .filter(row -> row.bytes() > 0)
            .min(comparingLong(Row::bytes))
            .flatMap(row -> row.timings().findFirst());
    return Optional.of(
        new Figures(
            latency.orElse(null),
            peakOf(Row::outOfPlace),
            peakOf(Row::inPlace),
            averageBusbw,
            rows.stream().anyMatch(row -> row.error() != null),
            points()));
  }

  private @Nullable Point peakOf(Function<Row, @Nullable Point> timing) {
    return best(rows.stream().map(timing).filter(Objects::nonNull)).orElse(null);
  }

  private static Optional<Point> best(Stream<Point> points) {
    return points.max(comparingDouble(Point::busbw));
  }
}
