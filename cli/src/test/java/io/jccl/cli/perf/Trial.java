package io.jccl.cli.perf;

import io.jccl.Communicator;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import picocli.CommandLine;

/** A test run in this process, which keeps what is reported. */
final class Trial implements Report {
  final List<Row> rows = new ArrayList<>();
  int failedChecks;
  boolean passed;

  static Options parse(String arguments) {
    Options options = CommandLine.populateCommand(new Options(), arguments.split(" +"));
    Rules.check(options);
    return options;
  }

  static Placement place(Options options) {
    try (Communicator alone = Communicator.initAll(1).getFirst()) {
      return Placement.choose(options, alone);
    }
  }

  static Trial run(String arguments) throws InterruptedException {
    return run(arguments, UnaryOperator.identity());
  }

  /** A run in which each rank's communicator passes through {@code tamper}. */
  static Trial run(String arguments, UnaryOperator<Communicator> tamper)
      throws InterruptedException {
    return run(arguments, new Rounding(1), tamper);
  }

  static Trial run(String arguments, Rounding rounding, UnaryOperator<Communicator> tamper)
      throws InterruptedException {
    Options options = parse(arguments + " -w 0 --device cpu");
    Placement placement = place(options);
    Trial trial = new Trial();
    try (Communicator alone = Communicator.initAll(1).getFirst()) {
      trial.passed =
          new Team(options, placement, alone)
              .run(
                  comm ->
                      new Rank(
                              options,
                              placement,
                              rounding,
                              tamper.apply(comm),
                              comm.rank() == 0 ? List.of(trial) : List.of())
                          .run());
    }
    return trial;
  }

  @Override
  public void begin(Placement placement, Rounding rounding, List<Seat> seats) {}

  @Override
  public void add(Row row) {
    rows.add(row);
  }

  @Override
  public void end(int failedChecks, double meanBusBw) {
    this.failedChecks = failedChecks;
  }
}
