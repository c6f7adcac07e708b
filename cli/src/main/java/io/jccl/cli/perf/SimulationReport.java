package io.jccl.cli.perf;

import io.jccl.call.CallKind;
import io.jccl.cli.json.Json;
import io.jccl.cli.simulator.Simulator;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Planner;
import io.jccl.plan.Tuning;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Compression;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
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
  private static final int MOST_SIZES = 1024;

  /**
   * The largest size at which the crossover is sought. Larger calls only add more segments of the
   * same size.
   */
  private static final long LAST_CROSSING = 1L << 34;

  private final PerfCollective collective;
  private final CallKind kind;
  private final Tuning described;
  private final Planner planner;
  private final Map<Algorithm, Simulator> simulators = new EnumMap<>(Algorithm.class);

  private record Line(long size, Algorithm chosen, Map<Algorithm, Double> micros) {
    double time() {
      return micros.getOrDefault(chosen, Double.NaN);
    }
  }

  private SimulationReport(PerfCollective collective, SimulationOptions simulationOptions) {
    Settings settings = Settings.of(Map.of());
    this.collective = collective;
    kind = collective.scheduled();
    if (kind.reduces()) {
      refuseIf(settings.get(Settings.COMPRESSION) != Compression.NONE, Settings.COMPRESSION);
      refuseIf(settings.get(Settings.DETERMINISTIC), Settings.DETERMINISTIC);
    }
    described = simulationOptions.describe(settings);
    planner = new Planner(settings, described.cluster(), Optional.of(described));
    for (Algorithm algorithm : planner.candidates(kind)) {
      simulators.put(algorithm, new Simulator(algorithm, kind, described.cluster()));
    }
  }

  private static void refuseIf(boolean isOn, Setting<?> setting) {
    OptionValidator.refuseIf(
        isOn, setting.name(), "--simulate has no model of it; unset it for a prediction");
  }

  public static void print(PerfOptions options, SimulationOptions simulationOptions) {
    OptionValidator.check(options);
    if (options.sizes().limit(MOST_SIZES + 1).count() > MOST_SIZES) {
      throw new IllegalArgumentException(
          "--simulate takes at most " + MOST_SIZES + " sizes; raise -i, or give -f");
    }
    SimulationReport report = new SimulationReport(options.collective, simulationOptions);
    List<Line> lines = options.sizes().mapToObj(report::line).toList();
    if (options.json) {
      report.printJson(lines);
    } else {
      report.printTable(lines);
    }
  }

  private Line line(long wanted) {
    SweepConfig series =
        new SweepConfig(collective, PerfType.FLOAT, PerfOp.SUM, 0, described.cluster().ranks());
    long bytes = CallCounts.of(series, wanted).bytes();
    Map<Algorithm, Double> micros = new EnumMap<>(Algorithm.class);
    simulators.forEach((algorithm, _) -> micros.put(algorithm, micros(algorithm, bytes)));
    return new Line(bytes, planner.plan(kind, bytes).algorithm(), micros);
  }

  private double micros(Algorithm algorithm, long bytes) {
    Simulator simulator = Optional.ofNullable(simulators.get(algorithm)).orElseThrow();
    return 1e6
        * simulator.seconds(described.network(), planner.planWith(algorithm, kind, bytes), bytes);
  }

  private boolean hasRingAndTree() {
    return simulators.containsKey(Algorithm.RING) && simulators.containsKey(Algorithm.TREE);
  }

  /**
   * Returns the size from which Ring is at least as fast as Tree, to within a sixteenth, or empty
   * if there is none.
   */
  private OptionalLong crossing() {
    if (!hasRingAndTree() || !ringWins(LAST_CROSSING)) {
      return OptionalLong.empty();
    }
    long size = LAST_CROSSING;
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

  private double busBandwidth(Line line) {
    return (double) line.size()
        / line.time()
        / 1e3
        * collective.busFactor(described.cluster().ranks());
  }

  private void printAssumptions() {
    NetworkModel network = described.network();
    System.out.printf(
        "# A prediction, not a measurement: %s on %s%n", collective, described.cluster());
    System.out.printf(
        "# Links of %.4g Gbit/s and %.4g us latency, plus %.3g us per message at each end%n",
        network.bandwidth() / NetworkModel.GBIT,
        network.latency() * 1e6,
        network.perMessage() * 1e6);
    System.out.printf(
        "# One thread reduces or copies %s (--reduction)%n", rate(network.reductionRate()));
    if (described.cluster().maxRanksPerMachine() > 1 && !ClusterShape.runsAmongAllRanks(kind)) {
      System.out.printf(
          "# Inside a machine, ranks all-reduce %s, which limits all algorithms alike (--inside)%n",
          rate(network.intraMachineRate()));
    }
    System.out.println("#");
  }

  private static String rate(double bytesASecond) {
    return "%.4g Gbit/s = %.3g GB/s"
        .formatted(bytesASecond / NetworkModel.GBIT, bytesASecond / 1e9);
  }

  private void printTable(List<Line> lines) {
    printAssumptions();
    System.out.printf("# %12s", "size");
    simulators.keySet().forEach(algorithm -> System.out.printf(" %13s", algorithm));
    System.out.printf(" %9s %8s%n# %12s", "chosen", "busbw", "(B)");
    simulators.keySet().forEach(_ -> System.out.printf(" %13s", "(us)"));
    System.out.printf(" %9s %8s%n", "", "(GB/s)");
    for (Line line : lines) {
      System.out.printf("%14d", line.size());
      line.micros().values().forEach(time -> System.out.printf(" %13.1f", time));
      System.out.printf(" %9s %8.2f%n", line.chosen(), busBandwidth(line));
    }
    if (hasRingAndTree()) {
      System.out.println("#\n# " + verdict(crossing()));
    }
  }

  private static String verdict(OptionalLong crossing) {
    if (crossing.isEmpty()) {
      return "Ring and Tree do not cross: Tree is faster even for the largest calls.";
    }
    return crossing.getAsLong() == 0
        ? "Ring and Tree do not cross: Ring is at least as fast at every size."
        : "Ring and Tree cross at about "
            + crossing.getAsLong()
            + " B: from that size on, Ring is at least as fast.";
  }

  private void printJson(List<Line> lines) {
    Map<String, Object> all = new LinkedHashMap<>();
    all.put("prediction", true);
    all.put("collective", collective.toString());
    all.put("hosts", described.cluster().machines());
    all.put("ranks", described.cluster().ranks());
    all.put("bandwidth_gbit", described.network().bandwidth() / NetworkModel.GBIT);
    all.put("latency_us", described.network().latency() * 1e6);
    all.put("reduction_gbit", described.network().reductionRate() / NetworkModel.GBIT);
    all.put("inside_gbit", described.network().intraMachineRate() / NetworkModel.GBIT);
    all.put("results", lines.stream().map(this::json).toList());
    OptionalLong crossing = crossing();
    all.put("ring_beats_tree_from", crossing.isPresent() ? crossing.getAsLong() : null);
    System.out.println(Json.text(all));
  }

  private Map<String, Object> json(Line line) {
    Map<String, Object> result = new LinkedHashMap<>();
    result.put("size", line.size());
    result.put("chosen", line.chosen().toString());
    result.put("time_us", line.time());
    result.put("bus_bw", busBandwidth(line));
    result.put("algorithms", line.micros());
    return result;
  }
}
