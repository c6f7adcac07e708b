package io.jccl.cli.perf;

import io.jccl.Communicator;
import java.util.DoubleSummaryStatistics;
import java.util.List;

/** Runs the whole benchmark on one rank: every type, operation, root and size. */
final class PerfRank {
  private final PerfOptions options;
  private final DevicePlacement placement;
  private final CompressionRounding rounding;
  private final Communicator comm;
  private final List<PerfReport> reports;
  private final DoubleSummaryStatistics busBw = new DoubleSummaryStatistics();
  private int failedChecks;

  PerfRank(
      PerfOptions options,
      DevicePlacement placement,
      CompressionRounding rounding,
      Communicator comm,
      List<PerfReport> reports) {
    this.options = options;
    this.placement = placement;
    this.rounding = rounding;
    this.comm = comm;
    this.reports = reports;
  }

  /** Returns whether all checked values were correct on all ranks. */
  boolean run() {
    List<RankInfo> rankInfos = RankInfo.gather(comm, placement);
    if (!placement.onGpu()) {
      String host = rankInfos.get(comm.rank()).host();
      TestBuffers.checkHostMemory(
          options,
          (int) rankInfos.stream().filter(rankInfo -> rankInfo.host().equals(host)).count());
      comm.barrier(); // No rank may allocate its buffers until all have read the free memory.
    }
    reports.forEach(report -> report.begin(placement, rounding, rankInfos));
    try (CallLauncher launcher =
        new CallLauncher(comm, placement.gpuOf(comm.rank()), options.defaultStream == 1)) {
      for (PerfType type : options.types()) {
        try (TestBuffers buffers = TestBuffers.allocate(options, type, placement.buffers(), comm)) {
          for (SweepConfig config : options.sweepConfigs(type, comm.size())) {
            run(launcher, new SizeSweep(options, launcher, buffers, config, rounding));
          }
        }
      }
    }
    reports.forEach(report -> report.end(failedChecks, busBw.getAverage()));
    return failedChecks == 0;
  }

  private void run(CallLauncher launcher, SizeSweep sweep) {
    if (options.warmUpCalls > 0) {
      JitWarmUp.run(options, launcher, sweep);
    }
    for (long cycle = 0; options.cycles == 0 || cycle < options.cycles; cycle++) {
      options.sizes().forEach(bytes -> report(sweep.measure(bytes)));
    }
    failedChecks += sweep.failedChecks();
  }

  private void report(ResultRow row) {
    busBw.accept(row.outOfPlace().busBw());
    busBw.accept(row.inPlace().busBw());
    reports.forEach(report -> report.add(row));
  }
}
