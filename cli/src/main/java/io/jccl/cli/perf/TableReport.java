package io.jccl.cli.perf;

import io.jccl.os.Errors;
import io.jccl.settings.Compression;
import io.jccl.settings.Version;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.List;

/**
 * Prints the results in the table format of nccl-tests, column for column. The lines that jccl adds
 * start with "#", like the other header lines.
 */
final class TableReport implements PerfReport {
  private static final String KEY = "%12s  %12s  %8s  %6s  %6s";
  private static final String HALF = "  %7s  %6s  %6s  %6s";
  private static final String SPREAD = "  %7s  %7s  %7s  %7s";

  private final PerfOptions options;
  private final PrintStream out;

  TableReport(PerfOptions options, PrintStream out) {
    this.options = options;
    this.out = out;
  }

  @Override
  public void begin(
      DevicePlacement placement, CompressionRounding rounding, List<RankInfo> rankInfos) {
    comment("jccl version %s, in the format of nccl-tests 2.19.6", Version.TEXT);
    comment("Collective test starting: %s", options.testName());
    printSettings();
    printModes();
    printMethod(placement);
    if (rounding.isOn()) {
      comment(
          "Compression: bf16 between %d machines; float sums from %d B are checked to its error"
              + " bound",
          rounding.machines(), Compression.MIN_BYTES);
    }
    out.println("#");
    comment("Using devices");
    for (RankInfo s : rankInfos) {
      comment(
          " Rank %2d Group  0 Pid %6d on %10s device %2d [%s] %s",
          s.rank(), s.pid(), s.host(), s.device(), s.bus(), s.model());
    }
    out.println("#");
    printColumnHeads();
  }

  private void printSettings() {
    comment(
        "nThread %d nGpus %d minBytes %d maxBytes %d step: %s warmup iters: %d iters: %d agg iters:"
            + " %d validation: %d graph: %d unalign: %d",
        options.threads,
        options.gpus,
        options.minBytes,
        options.maxBytes,
        options.stepFactor > 1 ? options.stepFactor + "(factor)" : options.stepBytes + "(bytes)",
        options.warmUpCalls,
        options.iterations,
        options.callsPerIteration,
        options.checks,
        options.graphLaunches,
        options.unalign);
  }

  private void printModes() {
    if (options.blocking != 0) {
      List<String> modes =
          List.of("a wait and a barrier", "a wait", "a wait and an untimed barrier");
      comment("Blocking Enabled: %s after each iteration", modes.get(options.blocking - 1));
    }
    if (options.perIteration == 1) {
      comment(
          "Per-Iteration Report: times of the slowest rank; the first %d iterations are skipped",
          options.skippedIterations);
    }
    if (options.parallelInit == 1) {
      comment("Parallel Init Enabled: each rank joins on its own thread");
    }
  }

  private void printMethod(DevicePlacement placement) {
    comment("Device: %s (%s)", placement.deviceName(), placement.reason());
    comment("Buffers: %s (%s)", placement.buffers(), placement.buffers().meaning);
    if (options.warmUpCalls == 0) {
      comment("JVM warm-up: none (-w 0), so the times include JIT compilation");
    } else {
      comment(
          "JVM warm-up: untimed calls until the JIT is idle, for up to %d s per sweep",
          JitWarmUp.LIMIT.toSeconds());
    }
    if (!options.collective.hasInPlaceForm()) {
      comment(
          "In place: %s has no in-place form, so those columns are a second out-of-place run",
          options.collective);
    }
  }

  private void printColumnHeads() {
    String titles = " ".repeat(11) + "out-of-place" + " ".repeat(23) + "in-place" + " ".repeat(10);
    String names =
        HALF.formatted(options.cpuTime == 1 ? "cputime" : "time", "algbw", "busbw", "#wrong");
    String units = HALF.formatted("(us)", "(GB/s)", "(GB/s)", "");
    if (options.perIteration == 1) {
      String more = " (+ per-iteration)";
      titles = " ".repeat(14) + "out-of-place" + more + " ".repeat(32) + "in-place" + more;
      names += SPREAD.formatted("i_min", "i_max", "i_p99", "i_cv%");
      units += SPREAD.formatted("(us)", "(us)", "(us)", "(%)");
    }
    printHead(KEY.formatted("", "", "", "", "") + titles);
    printHead(
        KEY.formatted("size", "count", "type", "redop", "root")
            + names
            + names
            + lastHead("timestamp"));
    printHead(
        KEY.formatted("(B)", "(elements)", "", "", "")
            + units
            + units
            + lastHead("%Y-%m-%d %H:%M:%S"));
  }

  private String lastHead(String text) {
    return options.timestamps == 1 ? " %19s".formatted(text) : " ";
  }

  private void printHead(String line) {
    out.println("#" + line.substring(1));
  }

  @Override
  public void add(ResultRow row) {
    CallCounts counts = row.shape();
    SweepConfig series = counts.series();
    out.println(
        KEY.formatted(
                counts.bytes(), counts.count(), series.type(), series.opLabel(), series.root())
            + cells(row.outOfPlace())
            + cells(row.inPlace())
            + (options.timestamps == 1 ? "  " + PerfReport.now() : ""));
    if (out.checkError()) {
      throw Errors.system("cannot write to standard output");
    }
  }

  private static String cells(ResultRow.Half half) {
    String figures =
        "  " + fit(half.micros(), 7) + "  " + fit(half.algBw(), 6) + "  " + fit(half.busBw(), 6);
    // nccl-tests prints N/A one character further left than a number.
    String wrong =
        half.wrong().isPresent() ? "  %6d".formatted(half.wrong().getAsLong()) : "    N/A";
    return figures + wrong + half.spread().map(TableReport::cells).orElse("");
  }

  private static String cells(IterationStats s) {
    return SPREAD.formatted(
        fit(s.min(), 7), fit(s.max(), 7), fit(s.percentile(99), 7), fit(s.deviationPercent(), 7));
  }

  /** Formats a number in exactly this width, with two decimals or as many as fit. */
  static String fit(double value, int width) {
    for (int decimals = 2; decimals >= 0; decimals--) {
      String text = ("%" + width + "." + decimals + "f").formatted(value);
      if (text.length() == width) {
        return text;
      }
    }
    return ("%" + width + "." + (width - 6) + "e").formatted(value);
  }

  @Override
  public void end(int failedChecks, double meanBusBw) {
    BigDecimal mean = new BigDecimal(meanBusBw, new MathContext(6)).stripTrailingZeros();
    comment("Out of bounds values : %d %s", failedChecks, failedChecks == 0 ? "OK" : "FAILED");
    comment("Avg bus bandwidth    : %s ", mean.toPlainString());
    out.println("#");
    comment("Collective test concluded: %s", options.testName());
    out.println("#");
    out.println();
  }

  @SuppressWarnings("AnnotateFormatMethod")
  private void comment(String format, Object... values) {
    out.println("# " + format.formatted(values));
  }
}
