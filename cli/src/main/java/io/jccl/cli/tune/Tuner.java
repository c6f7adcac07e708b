package io.jccl.cli.tune;

import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.cli.perf.GpuOption;
import io.jccl.peers.HostCluster;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Planner;
import io.jccl.plan.Tuning;
import io.jccl.plan.Tuning.Winner;
import io.jccl.reduce.Reducer;
import io.jccl.settings.Settings;
import java.io.PrintStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/** Runs {@code jccl tune} on one rank. */
public final class Tuner {
  private static final int REDUCED_BYTES = 4 << 20;
  private static final int REDUCTIONS = 20;

  private record Measurements(
      HostCluster cluster, List<AlgorithmTimes> host, List<AlgorithmTimes> gpu) {}

  private Tuner() {}

  /** {@code seconds} is about the longest time for each kind of memory. */
  public static void run(Path output, boolean json, GpuOption gpuOption, int seconds) {
    PrintStream out = System.out;
    if (json) {
      System.setOut(System.err); // Keep NCCL_DEBUG output out of the JSON.
    }
    OutputFile destination = new OutputFile(output);
    Measurements measurements;
    try (TuneJob job = new TuneJob()) {
      if (job.control.rank() == 0) {
        destination.check();
      }
      measurements = measure(job, gpuOption, seconds);
      if (job.control.rank() != 0) {
        return;
      }
    }
    TuneReport report = buildReport(measurements);
    destination.write(report.tuning());
    System.setOut(out);
    if (json) {
      report.printJson(output);
    } else {
      report.printTable(output);
    }
  }

  private static Measurements measure(TuneJob job, GpuOption gpuOption, int seconds) {
    if (job.shape().machines() == 1) {
      return new Measurements(
          new HostCluster(job.shape(), NetworkModel.DEFAULT), List.of(), List.of());
    }
    Optional<CudaDevice> gpu =
        gpuOption.choose(job.control, why -> job.printProgress("not timing GPU memory: " + why));
    HostCluster cluster = job.hostCluster();
    return new Measurements(
        cluster,
        sweep(new HostTimer(job, planner(cluster)), seconds),
        gpu.map(device -> sweep(new GpuTimer(job, device), seconds)).orElse(List.of()));
  }

  private static List<AlgorithmTimes> sweep(AlgorithmTimer timer, int seconds) {
    try (timer) {
      return new AlgorithmSweep(timer, seconds).run();
    }
  }

  /** Returns a planner that cuts calls on host memory as the timed communicators do. */
  private static Planner planner(HostCluster cluster) {
    return new Planner(Settings.of(TuneJob.CLEARED_SETTINGS), cluster.shape(), cluster.network());
  }

  private static TuneReport buildReport(Measurements measured) {
    ClusterShape shape = measured.cluster.shape();
    if (measured.host.isEmpty()) {
      return new TuneReport(
          new Tuning(shape, NetworkModel.DEFAULT, List.of()), List.of(), List.of(), 0);
    }
    NetworkModelFit fit = new NetworkModelFit(shape, planner(measured.cluster), measured.host);
    NetworkModel network = fit.network(reductionRate());
    Tuning tuning = new Tuning(shape, network, winners(measured.host), winners(measured.gpu));
    return new TuneReport(tuning, measured.host, measured.gpu, Math.expm1(fit.error(network)));
  }

  private static List<Winner> winners(List<AlgorithmTimes> results) {
    return results.stream().map(AlgorithmTimes::winner).toList();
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
