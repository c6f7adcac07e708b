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
  final SortedMap<Integer, ListedRank> seats = new TreeMap<>();
  final List<Row> rows = new ArrayList<>();

  /** As in {@code all_reduce}. */
  @Nullable String collective;

  @Nullable String tool;
  @Nullable Double averageBusbw;

  /** The line of settings, if the run's beginning is in the input. */
  @Nullable Line banner;

  /** The table's heads, if they are in the input. */
  @Nullable Line heads;

  long maxBytes;
  boolean hasEnded;

  /** The test's verdict, if that is that values were wrong. */
  @Nullable Line failedCheck;

  /** The last row, if it never got its figures. */
  @Nullable Line stalled;

  /** Lines which show that several processes each ran a test of their own. */
  List<Line> unjoined = List.of();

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

  public List<ListedRank> seats() {
    return List.copyOf(seats.values());
  }

  public Optional<Integer> ranks() {
    return seats.isEmpty() ? Optional.empty() : Optional.of(seats.lastKey() + 1);
  }

  /** False if the list of devices is missing, or was shortened for a paste. */
  public boolean listsAllRanks() {
    return ranks().orElse(-1) == seats.size();
  }

  /** How many hosts the list of devices names. */
  public long hosts() {
    return seats.values().stream().map(ListedRank::host).distinct().count();
  }

  boolean isOnHostMemory() {
    return seats.values().stream().anyMatch(rank -> rank.bus().equals("cpu"));
  }

  /** Old versions print the bus alone, which in a virtual machine may be 0 for all. */
  boolean sharesGpus() {
    List<List<Object>> gpus =
        seats.values().stream()
            .filter(rank -> !rank.bus().matches("cpu|0x00|"))
            .map(rank -> List.<Object>of(rank.host(), rank.device(), rank.bus()))
            .toList();
    return gpus.stream().distinct().count() < gpus.size();
  }

  /** Whether its figures depend on the links between all of its GPUs. */
  public boolean measuresLinks() {
    return !isOnHostMemory()
        && !sharesGpus()
        && unjoined.isEmpty()
        && ranks().orElse(2) > 1
        && seats.values().stream().allMatch(rank -> rank.group() == 0);
  }

  public Optional<Point> peak() {
    return best(rows.stream().flatMap(Row::halves));
  }

  /** The best of each size above zero, from the smallest. */
  List<Point> points() {
    SortedMap<Long, Point> points = new TreeMap<>();
    rows.stream()
        .flatMap(Row::halves)
        .filter(point -> point.bytes() > 0 && point.micros() > 0)
        .forEach(p -> points.merge(p.bytes(), p, (a, b) -> b.micros() < a.micros() ? b : a));
    return List.copyOf(points.values());
  }

  /** Empty without rows. */
  public Optional<Figures> figures() {
    if (rows.isEmpty()) {
      return Optional.empty();
    }
    Optional<Point> latency =
        rows.stream()
            .filter(row -> row.bytes() > 0)
            .min(comparingLong(Row::bytes))
            .flatMap(row -> row.halves().findFirst());
    return Optional.of(
        new Figures(
            latency.orElse(null),
            peakOf(Row::outOfPlace),
            peakOf(Row::inPlace),
            averageBusbw,
            rows.stream().anyMatch(row -> row.error() != null),
            points()));
  }

  private @Nullable Point peakOf(Function<Row, @Nullable Point> half) {
    return best(rows.stream().map(half).filter(Objects::nonNull)).orElse(null);
  }

  private static Optional<Point> best(Stream<Point> points) {
    return points.max(comparingDouble(Point::busbw));
  }
}
