package io.jccl.cli.perf;

import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Measures one sweep over the sizes on one rank. All ranks make the same calls and get the same
 * rows.
 */
final class SizeSweep {
  private final PerfOptions options;
  private final CallLauncher launcher;
  private final TestBuffers buffers;
  private final SweepConfig config;
  private final ResultChecker checker;
  private int failedChecks;

  SizeSweep(
      PerfOptions options,
      CallLauncher launcher,
      TestBuffers buffers,
      SweepConfig config,
      CompressionRounding rounding) {
    this.options = options;
    this.launcher = launcher;
    this.buffers = buffers;
    this.config = config;
    this.checker = new ResultChecker(config, launcher.rank(), rounding);
    checker.fillWithInput(buffers.send());
    checker.fillWithInput(buffers.recv());
    launcher.barrier();
  }

  /**
   * Returns the number of failed checks so far. A check counts once for each rank that saw wrong
   * values.
   */
  int failedChecks() {
    return failedChecks;
  }

  TimedLoop loop(long bytes, boolean inPlace) {
    boolean supportsInPlace = config.collective().hasInPlaceForm();
    return new TimedLoop(
        options, launcher, buffers, CallCounts.of(config, bytes), inPlace && supportsInPlace);
  }

  /** Runs the same code as {@link #measure}, often enough for the JIT to compile it. */
  void warmUp(long bytes) {
    for (boolean inPlace : new boolean[] {false, true}) {
      TimedLoop loop = loop(bytes, inPlace);
      int iterations =
          Math.max(1, JitWarmUp.callsPerMillisecond(bytes) / options.callsPerIteration);
      loop.time(options.graphLaunches > 0 ? 1 : iterations);
      countWrong(loop, Math.min(1, options.checks));
    }
  }

  ResultRow measure(long bytes) {
    int inPlaceChecks = config.collective().hasInPlaceForm() ? options.checks : 0;
    return new ResultRow(
        CallCounts.of(config, bytes),
        measure(bytes, false, options.checks),
        measure(bytes, true, inPlaceChecks));
  }

  private ResultRow.Measurement measure(long bytes, boolean inPlace, int checks) {
    TimedLoop loop = loop(bytes, inPlace);
    if (options.warmUpCalls > 0 && bytes <= JitWarmUp.MAX_BYTES) {
      CoreSettling.await(launcher, loop, JitWarmUp.callsPerMillisecond(bytes));
    }
    TimedLoop.Times times = loop.time(options.iterations);
    double seconds = combineOverRanks(times.completionSeconds());
    double reported = options.cpuTime == 1 ? times.issueSeconds() : seconds;
    Optional<IterationStats> stats =
        options.perIteration == 0
            ? Optional.empty()
            : Optional.of(
                new IterationStats(
                    launcher.allGather(times.iterations()),
                    options.ranksPerProcess(),
                    options.skippedIterations));
    // A coarse clock can measure a tiny call as 0.
    double algBw = seconds == 0 ? 0 : CallCounts.of(config, bytes).algBwBytes() / 1e9 / seconds;
    double busBw = algBw * config.collective().busFactor(config.ranks());
    OptionalLong wrong =
        checks == 0 ? OptionalLong.empty() : OptionalLong.of(countWrong(loop, checks));
    return new ResultRow.Measurement(reported * 1e6, algBw, busBw, wrong, stats);
  }

  private double combineOverRanks(double local) {
    double[] all = launcher.allGatherOne(local);
    DoubleSummaryStatistics summary = Arrays.stream(all).summaryStatistics();
    return switch (options.average) {
      case 0 -> all[0];
      case 1 -> summary.getAverage();
      case 2 -> summary.getMin();
      default -> summary.getMax();
    };
  }

  /**
   * Checks up to {@code checks} calls. Returns the number of wrong elements on all ranks in the
   * first call that has any, or 0.
   */
  private long countWrong(TimedLoop loop, int checks) {
    for (int i = 0; i < checks; i++) {
      checker.prepare(loop.first());
      // All ranks must finish writing their inputs first. A copy to a GPU can wait for a peer's
      // kernel, which in turn would wait for this rank's kernel.
      launcher.barrier();
      loop.runFirst();
      double[] wrong = launcher.allGatherOne((double) checker.countWrong(loop.first()));
      long ranksWrong = Arrays.stream(wrong).filter(count -> count > 0).count();
      if (ranksWrong > 0) {
        failedChecks += (int) ranksWrong;
        return (long) Arrays.stream(wrong).sum();
      }
    }
    return 0;
  }
}
