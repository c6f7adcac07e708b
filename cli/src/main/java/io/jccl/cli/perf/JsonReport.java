package io.jccl.cli.perf;

import io.jccl.JcclException;
import io.jccl.cli.json.Json;
import io.jccl.settings.Settings;
import io.jccl.settings.Version;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Builds the JSON output of {@code -J} and {@code --json}. It has the keys and value types of
 * nccl-tests, so that the same scripts can read both: booleans and the root are strings. The
 * methods are synchronized, because another thread may report a failure while rows are still being
 * added.
 */
final class JsonReport implements PerfReport {
  private static final int FORMAT_VERSION = 3;

  private final PerfOptions options;
  private final Consumer<String> destination;
  private final Map<String, Object> document = new LinkedHashMap<>();
  private final Map<String, Object> config = new LinkedHashMap<>();
  private final List<Object> results = new ArrayList<>();

  JsonReport(PerfOptions options, List<String> arguments, Consumer<String> destination) {
    this.options = options;
    this.destination = destination;
    document.put("version", FORMAT_VERSION);
    document.put("start_time", PerfReport.now());
    document.put("args", Stream.concat(Stream.of("jccl"), arguments.stream()).toList());
    document.put("env", environment());
    document.put("nccl_version", 0);
    document.put("jccl_version", Version.TEXT);
    document.put("config", config);
    document.put("results", results);
  }

  /**
   * Lists only the NCCL_ and JCCL_ variables, because result files get shared and other variables
   * may hold secrets.
   */
  private static List<String> environment() {
    Settings settings = Settings.of(Map.of());
    Stream<String> known =
        Settings.ALL.stream()
            .flatMap(s -> settings.text(s).map(text -> s.name() + "=" + s.redact(text)).stream());
    // An unknown JCCL_ variable may be a misspelt JCCL_SECRET.
    Stream<String> others =
        settings.withoutEffect().stream()
            .map(
                name -> name + "=" + (name.startsWith("NCCL_") ? System.getenv(name) : "<secret>"));
    return Stream.concat(known, others).sorted().toList();
  }

  @Override
  public synchronized void begin(
      DevicePlacement placement, CompressionRounding rounding, List<RankInfo> rankInfos) {
    config.put("nthreads", options.threads);
    config.put("ngpus", options.gpus);
    config.put("minimum_bytes", options.minBytes);
    config.put("maximum_bytes", options.maxBytes);
    if (options.stepFactor > 1) {
      config.put("step_factor", options.stepFactor);
    } else {
      config.put("step_bytes", options.stepBytes);
    }
    config.put("warmup_iters", options.warmUpCalls);
    config.put("iterations", options.iterations);
    config.put("aggregated_iterations", options.callsPerIteration);
    config.put("validation", options.checks);
    config.put("graph", options.graphLaunches);
    config.put("blocking_collectives", String.valueOf(options.blocking != 0));
    config.put("per_iter_timing", String.valueOf(options.perIteration == 1));
    config.put("per_iter_skip", options.skippedIterations);
    config.put("parallel_init", String.valueOf(options.parallelInit == 1));
    config.put("device", placement.deviceName());
    config.put("buffers", placement.buffers().toString());
    config.put("devices", rankInfos.stream().map(JsonReport::device).toList());
  }

  private static Map<String, Object> device(RankInfo rankInfo) {
    Map<String, Object> device = new LinkedHashMap<>();
    device.put("rank", rankInfo.rank());
    device.put("group", 0);
    device.put("pid", rankInfo.pid());
    device.put("hostname", rankInfo.host());
    device.put("device", rankInfo.device());
    device.put("device_hex", rankInfo.bus());
    device.put("device_info", rankInfo.model());
    return device;
  }

  @Override
  public synchronized void add(ResultRow row) {
    SweepConfig sweepConfig = row.counts().config();
    Map<String, Object> result = new LinkedHashMap<>();
    result.put("size", row.counts().bytes());
    result.put("count", row.counts().count());
    result.put("type", sweepConfig.type().toString());
    result.put("redop", sweepConfig.opLabel());
    result.put("root", "%6d".formatted(sweepConfig.root()));
    putMeasurement(result, "out_of_place", row.outOfPlace());
    putMeasurement(result, "in_place", row.inPlace());
    result.put("actual_iterations", options.iterations);
    result.put("experiment_name", "");
    results.add(result);
  }

  private void putMeasurement(
      Map<String, Object> result, String key, ResultRow.Measurement measurement) {
    Map<String, @Nullable Object> values = new LinkedHashMap<>();
    values.put(options.cpuTime == 1 ? "cpu_time" : "time", measurement.micros());
    values.put("alg_bw", measurement.algBw());
    values.put("bus_bw", measurement.busBw());
    values.put("nwrong", measurement.wrong().isPresent() ? measurement.wrong().getAsLong() : null);
    result.put(key, values);
    measurement
        .iterationStats()
        .ifPresent(stats -> result.put(key + "_per_iter", perIterationValues(stats)));
  }

  private Map<String, Object> perIterationValues(IterationStats stats) {
    Map<String, Object> values = new LinkedHashMap<>();
    values.put("skipped_iterations", options.skippedIterations);
    values.put("min_us", stats.min());
    values.put("max_us", stats.max());
    values.put("avg_us", stats.mean());
    values.put("p50_us", stats.median());
    values.put("p95_us", stats.percentile(95));
    values.put("p99_us", stats.percentile(99));
    values.put("stdev_us", stats.standardDeviation());
    values.put("cv_pct", stats.coefficientOfVariationPercent());
    values.put("times_us", stats.times);
    if (stats.byProcess.length > 1) {
      values.put("per_process_max_times_us", stats.byProcess);
    }
    return values;
  }

  @Override
  public synchronized void end(int failedChecks, double meanBusBw) {
    document.put("out_of_bounds", new OutOfBounds(failedChecks, String.valueOf(failedChecks == 0)));
    document.put("average_bus_bandwidth", new MeanBandwidth(meanBusBw, "unchecked"));
    write("");
  }

  @Override
  public synchronized void fail(JcclException failure) {
    write(String.valueOf(failure.getMessage()));
  }

  private void write(String error) {
    document.put("errors", List.of(error));
    document.put("end_time", PerfReport.now());
    destination.accept(Json.text(document));
  }

  private record OutOfBounds(int count, String okay) {}

  private record MeanBandwidth(double bandwidth, String okay) {}
}
