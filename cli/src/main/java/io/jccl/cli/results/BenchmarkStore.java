package io.jccl.cli.results;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Collects benchmarks from the readers, up to limits that fit a small heap. */
public final class BenchmarkStore {
  public static final int MAX_RUNS = 1000;

  /** The limit on rows, which counts the entries of device lists too. */
  private static final int MAX_ROWS = 100_000;

  private final Consumer<BenchmarkRun> consumer;
  private int runs;
  private int rows;
  private @Nullable Line overflow;

  /** Creates a store that passes each benchmark to {@code consumer} as it begins. */
  public BenchmarkStore(Consumer<BenchmarkRun> consumer) {
    this.consumer = consumer;
  }

  BenchmarkRun begin(Line line) {
    BenchmarkRun benchmark = new BenchmarkRun(line);
    if (fits(line, ++runs <= MAX_RUNS)) {
      consumer.accept(benchmark);
    }
    return benchmark;
  }

  void add(BenchmarkRun benchmark, Row row) {
    if (fits(row.line(), ++rows <= MAX_ROWS)) {
      benchmark.rows.add(row);
    }
  }

  void add(BenchmarkRun benchmark, ListedRank rank, Line line) {
    if (fits(line, ++rows <= MAX_ROWS)) {
      benchmark.listedRanks.put(rank.rank(), rank);
    }
  }

  private boolean fits(Line line, boolean hasRoom) {
    if (!hasRoom && overflow == null) {
      overflow = line.quoted();
    }
    return overflow == null;
  }

  boolean isFull() {
    return overflow != null;
  }

  public Optional<Finding> overflowWarning() {
    String text =
        "Results are left out from this line on: the limits are %,d runs and %,d rows."
            .formatted(MAX_RUNS, MAX_ROWS);
    return Optional.ofNullable(overflow)
        .map(line -> Finding.warning("too-many-results", text).withEvidence(List.of(line)));
  }
}
