package io.jccl.cli.results;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonParseException;
import com.google.gson.annotations.SerializedName;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.LineSplitter;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.net.BootstrapHandle;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Finds and parses the JSON documents of nccl-tests' {@code -J} and of {@code jccl perf} in a file.
 */
public final class BenchmarkJsonReader {
  private static final Gson GSON =
      new GsonBuilder()
          .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
          .create();
  private static final Pattern OPENING =
      Pattern.compile(
          "\\{\\s?\"(\\w*version|\\w+_time|args|env|config|results|out_of_bounds|average_bus\\w+|errors)\""
              + " ?:");
  private static final Pattern POSITION = Pattern.compile(" at line (\\d+) .*", Pattern.DOTALL);

  private record Document(
      @Nullable List<String> args,
      @Nullable String jcclVersion,
      @Nullable Config config,
      @Nullable List<Result> results,
      @Nullable OutOfBounds outOfBounds,
      @SerializedName(value = "average_bus_bandwidth", alternate = "average_bus_bandwidith")
          @Nullable Average averageBusBandwidth,
      @Nullable List<String> errors) {}

  private record Config(long maximumBytes, @Nullable List<Device> devices) {}

  private record Device(
      int rank,
      int group,
      long pid,
      @Nullable String hostname,
      int device,
      @Nullable String deviceHex,
      @Nullable String deviceInfo) {}

  private record Result(
      long size,
      @Nullable String type,
      @Nullable String redop,
      @Nullable Timing outOfPlace,
      @Nullable Timing inPlace) {}

  /** The out-of-place or in-place result. The fields are strings, because a number may be "nan". */
  private record Timing(
      @Nullable String time,
      @Nullable String cpuTime,
      @Nullable String busBw,
      @Nullable String nwrong) {}

  private record OutOfBounds(long count) {}

  /**
   * The average bus bandwidth. Early versions of nccl-tests misspell both its outer and its inner
   * key.
   */
  private record Average(
      @SerializedName(value = "bandwidth", alternate = "bandwidith") @Nullable String bandwidth) {}

  private final BenchmarkStore store;
  private final Consumer<Finding> warnings;
  private final StringBuilder text = new StringBuilder();

  /** The line on which each result starts, if the results are on separate lines. */
  private final List<Long> resultLines = new ArrayList<>();

  /** The previous line if it was a lone opening brace, which may start a document. */
  private @Nullable Line brace;

  private @Nullable Line first;
  private long lastLine;
  private int depth;
  private boolean isBenchmark;

  public BenchmarkJsonReader(BenchmarkStore store, Consumer<Finding> warnings) {
    this.store = store;
    this.warnings = warnings;
  }

  /** Consumes a line, and returns true if it is part of a benchmark's document. */
  public boolean read(Line line) {
    if (first == null) {
      Line opener = brace == null ? line : brace;
      boolean opens =
          (brace != null || line.text().startsWith("{"))
              && OPENING.matcher((brace == null ? "" : "{") + line.text()).lookingAt();
      if (opens) {
        first = opener.quoted();
        lastLine = opener.line();
        depth = brace == null ? 0 : 1;
        isBenchmark = false;
        text.append("{".repeat(depth));
      }
      brace = line.text().equals("{") ? line : null;
      if (!opens) {
        return false;
      }
    }
    append(line);
    if (depth <= 0 || text.length() > LineSplitter.MAX_LINE_LENGTH) {
      end();
    }
    return isBenchmark;
  }

  private void append(Line line) {
    String lineText = line.text();
    text.repeat('\n', Math.clamp(line.line() - lastLine, 0, LineSplitter.MAX_LINE_LENGTH))
        .append(lineText);
    lastLine = line.line();
    isBenchmark |= lineText.contains("\"nccl_version\"") || lineText.contains("\"bus_bw\"");
    if (lineText.startsWith("\"size\"")) {
      resultLines.add(line.line());
    }
    boolean isInString = false;
    for (int i = 0; i < lineText.length(); i++) {
      switch (lineText.charAt(i)) {
        case '\\' -> i++;
        case '"' -> isInString = !isInString;
        case '{' -> depth += isInString ? 0 : 1;
        case '}' -> depth -= isInString ? 0 : 1;
        default -> {}
      }
    }
  }

  /** Parses the collected text. It is called after the last line of a document or of a file. */
  public void end() {
    if (first != null && isBenchmark && !store.isFull()) {
      try {
        addRun(GSON.fromJson(text.toString(), Document.class), first);
      } catch (JsonParseException e) {
        warnUnreadable(first, e.getCause() == null ? e : e.getCause());
      }
    }
    first = null;
    text.setLength(0);
    resultLines.clear();
  }

  private void warnUnreadable(Line start, Throwable fault) {
    String message = String.valueOf(fault.getMessage());
    Matcher position = POSITION.matcher(message);
    long line = start.line() + (position.find() ? Long.parseLong(position.group(1)) - 1 : 0);
    String cause =
        text.length() > LineSplitter.MAX_LINE_LENGTH
            ? "is over " + (LineSplitter.MAX_LINE_LENGTH >> 20) + " MB long"
            : depth > 0 && line == lastLine
                ? "is cut short, as when a test dies"
                : "is broken (" + start.withText(position.replaceFirst("")).quoted().text() + ")";
    warnings.accept(
        Finding.warning(
            "unreadable-json", "%s:%d: the JSON %s".formatted(start.file(), line, cause)));
  }

  private void addRun(Document document, Line start) {
    BenchmarkRun run = store.begin(start.withText("{"));
    run.collective = LaunchEvidence.collectiveIn(String.join(" ", withoutNulls(document.args())));
    run.tool = document.jcclVersion() == null ? null : "jccl " + truncate(document.jcclVersion());
    if (document.config() != null) {
      run.banner = run.first;
      run.maxBytes = document.config().maximumBytes();
      withoutNulls(document.config().devices()).stream()
          .filter(device -> device.rank() >= 0 && device.rank() < BootstrapHandle.MAX_RANKS)
          .forEach(device -> store.add(run, listedRank(device), start));
    }
    List<Result> results = withoutNulls(document.results());
    for (int i = 0; i < results.size(); i++) {
      long line = resultLines.size() == results.size() ? resultLines.get(i) : start.line();
      Row row = row(results.get(i), start.file(), line);
      if (row.bytes() >= 0 && row.timings().findAny().isPresent()) {
        store.add(run, row);
      }
    }
    if (document.outOfBounds() != null && document.outOfBounds().count() > 0) {
      run.failedCheck = start.withText("out_of_bounds count " + document.outOfBounds().count());
    }
    if (document.averageBusBandwidth() != null) {
      double average = number(document.averageBusBandwidth().bandwidth());
      run.averageBusbw = Double.isNaN(average) ? null : average;
      run.hasEnded = true;
    }
    withoutNulls(document.errors()).stream()
        .filter(error -> !error.isBlank() && !run.hasEnded)
        .forEach(error -> run.unfinishedRow = start.withText(error).quoted());
  }

  private static ListedRank listedRank(Device d) {
    return new ListedRank(
        d.rank(),
        d.group(),
        d.pid(),
        truncate(d.hostname()),
        d.device(),
        truncate(d.deviceHex()),
        truncate(d.deviceInfo()));
  }

  private static Row row(Result result, String file, long line) {
    StringBuilder text = new StringBuilder("size " + result.size());
    Double error = null;
    for (Timing timing : new Timing[] {result.outOfPlace(), result.inPlace()}) {
      if (timing != null) {
        text.append(", bus_bw " + timing.busBw() + " nwrong " + timing.nwrong());
        error = Row.maxError(error, timing.nwrong());
      }
    }
    return new Row(
        new Line(file, line, text.toString()),
        result.size(),
        truncate(result.type()),
        truncate(result.redop()),
        point(result.size(), result.outOfPlace()),
        point(result.size(), result.inPlace()),
        error);
  }

  private static @Nullable Point point(long bytes, @Nullable Timing timing) {
    return timing == null
        ? null
        : Row.timing(
            bytes,
            number(timing.time() == null ? timing.cpuTime() : timing.time()),
            number(timing.busBw()));
  }

  private static double number(@Nullable String text) {
    return Row.number(String.valueOf(text));
  }

  private static String truncate(@Nullable String text) {
    return text == null ? "" : text.substring(0, Math.min(text.length(), 255)).strip();
  }

  private static <T> List<T> withoutNulls(@Nullable List<T> list) {
    return list == null ? List.of() : list.stream().filter(Objects::nonNull).toList();
  }
}
