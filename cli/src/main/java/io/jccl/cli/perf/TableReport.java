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
  private static final String CALL_COLUMNS = "%12s  %12s  %8s  %6s  %6s";
  private static final String RESULT_COLUMNS = "  %7s  %6s  %6s  %6s";
  private static final String PER_ITERATION_COLUMNS = "  %7s  %7s  %7s  %7s";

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
    if (rounding.isEnabled()) {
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
    printColumnHeaders();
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
    comment("Buffers: %s (%s)", placement.buffers(), placement.buffers().description);
    if (options.warmUpCalls == 0) {
      comment("JVM warm-up: none (-w 0), so the times include JIT compilation");
    } else {
      comment(
          "JVM warm-up: untimed calls until the JIT is idle, for up to %d s per sweep",
          JitWarmUp.TIME_LIMIT.toSeconds());
    }
    if (!options.collective.hasInPlaceForm()) {
      comment(
          "In place: %s has no in-place form, so those columns are a second out-of-place run",
          options.collective);
    }
  }

  private void printColumnHeaders() {
    String titles = " ".repeat(11) + "out-of-place" + " ".repeat(23) + "in-place" + " ".repeat(10);
    String names =
        RESULT_COLUMNS.formatted(
            options.cpuTime == 1 ? "cputime" : "time", "algbw", "busbw", "#wrong");
    String units = RESULT_COLUMNS.formatted("(us)", "(GB/s)", "(GB/s)", "");
    if (options.perIteration == 1) {
      String suffix = " (+ per-iteration)";
      titles = " ".repeat(14) + "out-of-place" + suffix + " ".repeat(32) + "in-place" + suffix;
      names += PER_ITERATION_COLUMNS.formatted("i_min", "i_max", "i_p99", "i_cv%");
      units += PER_ITERATION_COLUMNS.formatted("(us)", "(us)", "(us)", "(%)");
    }
    printHeader(CALL_COLUMNS.formatted("", "", "", "", "") + titles);
    printHeader(
        CALL_COLUMNS.formatted("size", "count", "type", "redop", "root")
            + names
            + names
            + timestampHeader("timestamp"));
    printHeader(
        CALL_COLUMNS.formatted("(B)", "(elements)", "", "", "")
            + units
            + units
            + timestampHeader("%Y-%m-%d %H:%M:%S"));
  }

  private String timestampHeader(String text) {
    return options.timestamps == 1 ? " %19s".formatted(text) : " ";
  }

  private void printHeader(String line) {
    out.println("#" + line.substring(1));
  }

  @Override
  public void add(ResultRow row) {
    CallCounts counts = row.counts();
    SweepConfig config = counts.config();
    out.println(
        CALL_COLUMNS.formatted(
                counts.bytes(), counts.count(), config.type(), config.opLabel(), config.root())
            + cells(row.outOfPlace())
            + cells(row.inPlace())
            + (options.timestamps == 1 ? "  " + PerfReport.now() : ""));
    if (out.checkError()) {
      throw Errors.system("cannot write to standard output");
    }
  }

  private static String cells(ResultRow.Measurement measurement) {
    String numbers =
        "  "
            + formatToWidth(measurement.micros(), 7)
            + "  "
            + formatToWidth(measurement.algBw(), 6)
            + "  "
            + formatToWidth(measurement.busBw(), 6);
    // nccl-tests prints N/A one character further left than a number.
    String wrong =
        measurement.wrong().isPresent()
            ? "  %6d".formatted(measurement.wrong().getAsLong())
            : "    N/A";
    return numbers + wrong + measurement.iterationStats().map(TableReport::cells).orElse("");
  }

  private static String cells(IterationStats s) {
    return PER_ITERATION_COLUMNS.formatted(
        formatToWidth(s.min(), 7),
        formatToWidth(s.max(), 7),
        formatToWidth(s.percentile(99), 7),
        formatToWidth(s.coefficientOfVariationPercent(), 7));
  }

  /** Formats a number in exactly this width, with two decimals or as many as fit. */
  static String formatToWidth(double value, int width) {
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
