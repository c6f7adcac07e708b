package io.jccl.cli.perf;

import io.jccl.Communicator;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import picocli.CommandLine;

/** Runs the benchmark in this process, and records what it reports. */
final class InProcessRun implements PerfReport {
  final List<ResultRow> rows = new ArrayList<>();
  int failedChecks;
  boolean passed;

  static PerfOptions parse(String arguments) {
    PerfOptions options = CommandLine.populateCommand(new PerfOptions(), arguments.split(" +"));
    OptionValidator.check(options);
    return options;
  }

  static DevicePlacement choosePlacement(PerfOptions options) {
    try (Communicator singleRank = Communicator.initAll(1).getFirst()) {
      return DevicePlacement.choose(options, singleRank);
    }
  }

  static InProcessRun run(String arguments) throws InterruptedException {
    return run(arguments, UnaryOperator.identity());
  }

  /** Runs the benchmark with each rank's communicator wrapped by {@code wrapper}. */
  static InProcessRun run(String arguments, UnaryOperator<Communicator> wrapper)
      throws InterruptedException {
    return run(arguments, new CompressionRounding(1), wrapper);
  }

  static InProcessRun run(
      String arguments, CompressionRounding rounding, UnaryOperator<Communicator> wrapper)
      throws InterruptedException {
    PerfOptions options = parse(arguments + " -w 0 --device cpu");
    DevicePlacement placement = choosePlacement(options);
    InProcessRun result = new InProcessRun();
    try (Communicator singleRank = Communicator.initAll(1).getFirst()) {
      result.passed =
          new LocalRanks(options, placement, singleRank)
              .run(
                  comm ->
                      new PerfRank(
                              options,
                              placement,
                              rounding,
                              wrapper.apply(comm),
                              comm.rank() == 0 ? List.of(result) : List.of())
                          .run());
    }
    return result;
  }

  @Override
  public void begin(
      DevicePlacement placement, CompressionRounding rounding, List<RankInfo> rankInfos) {}

  @Override
  public void add(ResultRow row) {
    rows.add(row);
  }

  @Override
  public void end(int failedChecks, double meanBusBw) {
    this.failedChecks = failedChecks;
  }
}
