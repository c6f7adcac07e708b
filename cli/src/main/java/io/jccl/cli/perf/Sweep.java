package io.jccl.cli.perf;

import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.Optional;
import java.util.OptionalLong;

/** One rank's part in measuring a series. All ranks do the same, and get the same rows. */
final class Sweep {
  private final Options options;
  private final Lane lane;
  private final Memory memory;
  private final Series series;
  private final Check check;
  private int failedChecks;

  Sweep(Options options, Lane lane, Memory memory, Series series, Rounding rounding) {
    this.options = options;
    this.lane = lane;
    this.memory = memory;
    this.series = series;
    this.check = new Check(series, lane.rank(), rounding);
    check.fillWithInput(memory.send());
    check.fillWithInput(memory.recv());
    lane.barrier();
  }

  /** The checks that found wrong values so far: each rank's counts as one. */
  int failedChecks() {
    return failedChecks;
  }

  Loop loop(long bytes, boolean inPlace) {
    boolean canBe = series.collective().hasInPlaceForm();
    return new Loop(options, lane, memory, Shape.of(series, bytes), inPlace && canBe);
  }

  /** Runs the code of {@link #measure}, often enough for the JVM to compile it. */
  void practise(long bytes) {
    for (boolean inPlace : new boolean[] {false, true}) {
      Loop loop = loop(bytes, inPlace);
      int many = Math.max(1, WarmUp.callsAt(bytes) / options.callsPerIteration);
      loop.time(options.graphLaunches > 0 ? 1 : many);
      countWrong(loop, Math.min(1, options.checks));
    }
  }

  Row measure(long bytes) {
    int inPlaceChecks = series.collective().hasInPlaceForm() ? options.checks : 0;
    return new Row(
        Shape.of(series, bytes),
        measure(bytes, false, options.checks),
        measure(bytes, true, inPlaceChecks));
  }

  private Row.Half measure(long bytes, boolean inPlace, int checks) {
    Loop loop = loop(bytes, inPlace);
    if (options.warmUpCalls > 0 && bytes <= WarmUp.GREATEST_BYTES) {
      Settling.await(lane, loop, WarmUp.callsAt(bytes));
    }
    Loop.Times times = loop.time(options.iterations);
    double seconds = overRanks(times.finishing());
    double shown = options.cpuTime == 1 ? times.making() : seconds;
    Optional<Spread> spread =
        options.perIteration == 0
            ? Optional.empty()
            : Optional.of(
                new Spread(
                    lane.share(times.iterations()),
                    options.ranksPerProcess(),
                    options.skippedIterations));
    // A coarse clock can miss a tiny call altogether.
    double algBw = seconds == 0 ? 0 : Shape.of(series, bytes).countedBytes() / 1e9 / seconds;
    double busBw = algBw * series.collective().busFactor(series.ranks());
    OptionalLong wrong =
        checks == 0 ? OptionalLong.empty() : OptionalLong.of(countWrong(loop, checks));
    return new Row.Half(shown * 1e6, algBw, busBw, wrong, spread);
  }

  private double overRanks(double own) {
    double[] all = lane.shareOne(own);
    DoubleSummaryStatistics summary = Arrays.stream(all).summaryStatistics();
    return switch (options.average) {
      case 0 -> all[0];
      case 1 -> summary.getAverage();
      case 2 -> summary.getMin();
      default -> summary.getMax();
    };
  }

  /** Checks calls until one goes wrong, and returns its wrong elements on all ranks. */
  private long countWrong(Loop loop, int checks) {
    for (int i = 0; i < checks; i++) {
      check.prepare(loop.first());
      lane.barrier(); // A copy to a GPU can wait for a peer's kernel, which would wait for ours.
      loop.runFirst();
      double[] wrong = lane.shareOne((double) check.countWrong(loop.first()));
      long ranksWrong = Arrays.stream(wrong).filter(count -> count > 0).count();
      if (ranksWrong > 0) {
        failedChecks += (int) ranksWrong;
        return (long) Arrays.stream(wrong).sum();
      }
    }
    return 0;
  }
}
