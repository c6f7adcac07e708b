package io.jccl.cli.tune;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Planner;
import io.jccl.plan.Tuning;
import io.jccl.reduce.Reducer;
import io.jccl.settings.Settings;
import java.io.PrintStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;

/** Runs {@code jccl tune} on one rank. */
public final class Tuner {
  private static final int REDUCED_BYTES = 4 << 20;
  private static final int REDUCTIONS = 20;

  private Tuner() {}

  public static void run(Path output, boolean json) {
    PrintStream out = System.out;
    if (json) {
      System.setOut(System.err); // Keep NCCL_DEBUG output out of the JSON.
    }
    Settings settings = Settings.of(AlgorithmTimer.CLEARED_SETTINGS);
    OutputFile destination = new OutputFile(output);
    ClusterShape cluster;
    List<AlgorithmTimes> results;
    try (AlgorithmTimer timer = new AlgorithmTimer()) {
      if (timer.control().rank() == 0) {
        destination.check();
      }
      cluster = timer.cluster();
      results =
          cluster.machines() == 1
              ? List.of()
              : new AlgorithmSweep(timer, new Planner(settings, cluster)).run();
      if (timer.control().rank() != 0) {
        return;
      }
    }
    TuneReport report = buildReport(cluster, results, settings);
    destination.write(report.tuning());
    System.setOut(out);
    if (json) {
      report.printJson(output);
    } else {
      report.printTable(output);
    }
  }

  private static TuneReport buildReport(
      ClusterShape cluster, List<AlgorithmTimes> results, Settings settings) {
    if (results.isEmpty()) {
      return new TuneReport(new Tuning(cluster, NetworkModel.DEFAULT, List.of()), results, 0);
    }
    NetworkModelFit fit = new NetworkModelFit(cluster, new Planner(settings, cluster), results);
    NetworkModel network = fit.network(reductionRate());
    Tuning tuning =
        new Tuning(cluster, network, results.stream().map(AlgorithmTimes::winner).toList());
    return new TuneReport(tuning, results, Math.expm1(fit.error(network)));
  }

  /**
   * Measures the peak rate, in bytes per second, at which this thread adds one buffer to another.
   */
  private static double reductionRate() {
    try (Arena arena = Arena.ofShared();
        Reducer reducer = new Reducer(2)) {
      MemorySegment sum = arena.allocate(REDUCED_BYTES, 64);
      MemorySegment addend = arena.allocate(REDUCED_BYTES, 64);
      long minNanos = Long.MAX_VALUE;
      for (int i = 0; i < REDUCTIONS; i++) {
        long start = System.nanoTime();
        reducer.setInput(0, sum, 0, 1);
        reducer.setInput(1, addend, 0, 1);
        reducer.reduce(DataType.FLOAT32, ReduceOpKind.SUM, sum, 0, REDUCED_BYTES / Float.BYTES);
        minNanos = Math.min(minNanos, System.nanoTime() - start);
      }
      return REDUCED_BYTES * 1e9 / (double) minNanos;
    }
  }
}
