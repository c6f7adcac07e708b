package io.jccl.cli.explain;

import io.jccl.cli.explain.RunSummary.Figures;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.text.Units;
import java.io.PrintStream;
import java.util.Optional;

/** Prints an explanation to the terminal. */
public final class TextReport {
  /** With more benchmarks than this, each run gets only one line of a table. */
  private static final int MAX_DETAILED_RUNS = 6;

  private static final String ROW = "%5s  %22s  %13s  %6s  %14s  %s%n";

  private TextReport() {}

  public static void print(Explanation explanation, PrintStream out) {
    if (explanation.runs().stream().filter(run -> run.rows() > 0).count() > MAX_DETAILED_RUNS) {
      out.printf(ROW, "ROWS", "LATENCY", "PEAK BUSBW", "LINKS", "SPEED", "RUN");
      explanation.runs().forEach(run -> printTableRow(run, out));
    } else {
      explanation.runs().forEach(run -> printDetails(run, out));
    }
    explanation.allClear().ifPresent(text -> out.println("\n" + text));
    explanation.findings().forEach(finding -> out.println("\n" + finding));
  }

  private static void printDetails(RunSummary run, PrintStream out) {
    out.println(run.title());
    run.facts().forEach((heading, text) -> out.printf("  %-11s %s%n", heading, text));
  }

  private static void printTableRow(RunSummary run, PrintStream out) {
    out.printf(
        ROW,
        run.rows(),
        Optional.ofNullable(run.benchmark()).map(Figures::latency).map(Point::time).orElse("-"),
        run.peakBusbw() == null ? "-" : Units.rate(run.peakBusbw()),
        run.links() == null ? "-" : Units.percent(run.links().share()),
        run.comparison() == null
            ? "-"
            : "%.2f x run %d".formatted(run.comparison().speed(), run.comparison().run()),
        run.title());
  }
}
