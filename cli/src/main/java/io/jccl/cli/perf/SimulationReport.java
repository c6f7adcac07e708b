package io.jccl.cli.perf;

import io.jccl.call.CallKind;
import io.jccl.cli.json.Json;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Compression;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.math.BigDecimal;
import java.math.MathContext;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Prints the output of {@code jccl perf --simulate}: the predicted time of each algorithm at each
 * size.
 */
public final class SimulationReport {
  private static final int MAX_SIZES = 1024;

  /** Leaves out the digits of a parameter that come from converting its unit. */
  private static final MathContext PARAMETER_DIGITS = new MathContext(12);

  /**
   * The largest size at which the crossover is sought. Larger calls only add more segments of the
   * same size.
   */
  private static final long MAX_CROSSOVER_BYTES = 1L << 34;

  private final PerfCollective collective;
  private final CallKind kind;
  private final Optional<Path> tuningFile;

  /** On GPUs, Ring and Tree can overtake each other several times, so no crossover is reported. */
  private final boolean isOnGpus;

  private final SimulatedCluster cluster;
  private final Planner planner;
  private final List<Algorithm> algorithms;

  private record Prediction(long size, Algorithm chosen, Map<Algorithm, Double> micros) {
    double time() {
      return micros.getOrDefault(chosen, Double.NaN);
    }
  }

  private SimulationReport(PerfOptions options, SimulationOptions simulationOptions) {
    Settings settings = simulationOptions.settings();
    tuningFile = settings.find(Settings.TUNING_FILE);
    isOnGpus = options.device == DevicePlacement.DeviceOption.CUDA;
    collective = options.collective;
    kind = collective.simulatedKind();
    if (kind.reduces()) {
      refuseIf(settings.get(Settings.COMPRESSION) != Compression.NONE, Settings.COMPRESSION);
      refuseIf(settings.get(Settings.DETERMINISTIC), Settings.DETERMINISTIC);
    }
    cluster =
        isOnGpus
            ? simulationOptions.toGpus(kind, settings)
            : new SimulatedHosts(kind, simulationOptions.toTuning(settings), settings);
    planner = cluster.planner();
    algorithms = planner.candidates(kind);
  }

  private static void refuseIf(boolean isOn, Setting<?> setting) {
    OptionValidator.refuseIf(
        isOn, setting.name(), "--simulate has no model of it; unset it for a prediction");
  }

  public static void print(PerfOptions options, SimulationOptions simulationOptions) {
    OptionValidator.check(options);
    if (options.sizes().limit(MAX_SIZES + 1).count() > MAX_SIZES) {
      throw new IllegalArgumentException(
          "--simulate takes at most " + MAX_SIZES + " sizes; raise -i, or give -f");
    }
    SimulationReport report = new SimulationReport(options, simulationOptions);
    List<Prediction> predictions =
        options.sizes().map(report::rounded).distinct().mapToObj(report::predict).toList();
    if (options.json) {
      report.printJson(predictions);
    } else {
      report.printTable(predictions);
    }
  }

  /** Rounds a size down to whole elements and parts, as a real run does. */
  private long rounded(long requestedBytes) {
    SweepConfig config =
        new SweepConfig(collective, PerfType.FLOAT, PerfOp.SUM, 0, cluster.shape().ranks());
    return CallCounts.of(config, requestedBytes).bytes();
  }

  private Prediction predict(long bytes) {
    Map<Algorithm, Double> micros = new EnumMap<>(Algorithm.class);
    algorithms.forEach(algorithm -> micros.put(algorithm, micros(algorithm, bytes)));
    return new Prediction(bytes, planner.plan(kind, bytes).algorithm(), micros);
  }

  private double micros(Algorithm algorithm, long bytes) {
    return 1e6 * cluster.seconds(planner.planWith(algorithm, kind, bytes), bytes);
  }

  private boolean hasRingAndTree() {
    return algorithms.contains(Algorithm.RING) && algorithms.contains(Algorithm.TREE);
  }

  /**
   * Returns the size from which Ring is at least as fast as Tree, to within a sixteenth, or empty
   * if there is none.
   */
  private OptionalLong crossover() {
    if (!hasRingAndTree() || !ringWins(MAX_CROSSOVER_BYTES)) {
      return OptionalLong.empty();
    }
    long size = MAX_CROSSOVER_BYTES;
    while (size > 0 && ringWins(size / 2)) {
      size /= 2;
    }
    for (long step = size / 4, finest = Math.max(1, size / 32); step >= finest; step /= 2) {
      size -= ringWins(size - step) ? step : 0;
    }
    return OptionalLong.of(size);
  }

  private boolean ringWins(long bytes) {
    return micros(Algorithm.RING, bytes) <= micros(Algorithm.TREE, bytes);
  }

  private double busBandwidth(Prediction prediction) {
    return (double) prediction.size()
        / prediction.time()
        / 1e3
        * collective.busFactor(cluster.shape().ranks());
  }

  private void printAssumptions() {
    System.out.printf("# A prediction, not a measurement: %s on %s%n", collective, cluster.shape());
    cluster.assumptions().forEach(line -> System.out.println("# " + line));
    tuningFile.ifPresent(file -> System.out.println("# " + describeTuning(file)));
    System.out.println("#");
  }

  private String describeTuning(Path file) {
    return "The tuning file %s gives the defaults, %s"
        .formatted(
            file,
            cluster.usesWinners()
                ? "and its winners are chosen at the sizes that it covers"
                : "but has no winners for this cluster and kind of memory");
  }

  private void printTable(List<Prediction> predictions) {
    printAssumptions();
    System.out.printf("# %12s", "size");
    algorithms.forEach(algorithm -> System.out.printf(" %13s", algorithm));
    System.out.printf(" %9s %8s%n# %12s", "chosen", "busbw", "(B)");
    algorithms.forEach(_ -> System.out.printf(" %13s", "(us)"));
    System.out.printf(" %9s %8s%n", "", "(GB/s)");
    for (Prediction prediction : predictions) {
      System.out.printf("%14d", prediction.size());
      prediction.micros().values().forEach(time -> System.out.printf(" %13.1f", time));
      System.out.printf(" %9s %8.2f%n", prediction.chosen(), busBandwidth(prediction));
    }
    if (hasRingAndTree() && !isOnGpus) {
      System.out.println("#\n# " + describeCrossover(crossover()));
    }
  }

  private static String describeCrossover(OptionalLong crossover) {
    if (crossover.isEmpty()) {
      return "Ring does not overtake Tree: Tree is faster for the largest calls.";
    }
    return crossover.getAsLong() == 0
        ? "Ring and Tree do not cross: Ring is at least as fast at every size."
        : "Ring and Tree cross at about "
            + crossover.getAsLong()
            + " B: from that size on, Ring is at least as fast.";
  }

  private void printJson(List<Prediction> predictions) {
    Map<String, Object> document = new LinkedHashMap<>();
    document.put("prediction", true);
    document.put("collective", collective.toString());
    document.put("hosts", cluster.shape().machines());
    document.put("ranks", cluster.shape().ranks());
    cluster.parameters().forEach((name, value) -> document.put(name, withoutRoundingError(value)));
    document.put("results", predictions.stream().map(this::json).toList());
    if (!isOnGpus) {
      OptionalLong crossover = crossover();
      document.put("ring_beats_tree_from", crossover.isPresent() ? crossover.getAsLong() : null);
    }
    System.out.println(Json.text(document));
  }

  private static Object withoutRoundingError(Object value) {
    return value instanceof Double number
        ? BigDecimal.valueOf(number).round(PARAMETER_DIGITS).doubleValue()
        : value;
  }

  private Map<String, Object> json(Prediction prediction) {
    Map<String, Object> result = new LinkedHashMap<>();
    result.put("size", prediction.size());
    result.put("chosen", prediction.chosen().toString());
    result.put("time_us", prediction.time());
    result.put("bus_bw", busBandwidth(prediction));
    result.put("algorithms", prediction.micros());
    result.putAll(cluster.details(planner.plan(kind, prediction.size()), prediction.size()));
    return result;
  }
}
