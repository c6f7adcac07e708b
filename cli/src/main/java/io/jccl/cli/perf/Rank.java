package io.jccl.cli.perf;

import io.jccl.Communicator;
import java.util.DoubleSummaryStatistics;
import java.util.List;

/** The whole test on one rank: every type, operation, root and size in turn. */
final class Rank {
  private final Options options;
  private final Placement placement;
  private final Rounding rounding;
  private final Communicator comm;
  private final List<Report> reports;
  private final DoubleSummaryStatistics busBw = new DoubleSummaryStatistics();
  private int failedChecks;

  Rank(
      Options options,
      Placement placement,
      Rounding rounding,
      Communicator comm,
      List<Report> reports) {
    this.options = options;
    this.placement = placement;
    this.rounding = rounding;
    this.comm = comm;
    this.reports = reports;
  }

  /** Returns whether every value that was checked, on any rank, was right. */
  boolean run() {
    List<Seat> seats = Seat.gather(comm, placement);
    if (!placement.onGpu()) {
      String host = seats.get(comm.rank()).host();
      Memory.checkHostHasRoom(
          options, (int) seats.stream().filter(seat -> seat.host().equals(host)).count());
      comm.barrier(); // Or one rank's buffers would count against another's look.
    }
    reports.forEach(report -> report.begin(placement, rounding, seats));
    try (Lane lane = new Lane(comm, placement.gpuOf(comm.rank()), options.defaultStream == 1)) {
      for (Type type : options.types()) {
        try (Memory memory = Memory.allocate(options, type, placement.buffers(), comm)) {
          for (Series series : options.series(type, comm.size())) {
            run(lane, new Sweep(options, lane, memory, series, rounding));
          }
        }
      }
    }
    reports.forEach(report -> report.end(failedChecks, busBw.getAverage()));
    return failedChecks == 0;
  }

  private void run(Lane lane, Sweep sweep) {
    if (options.warmUpCalls > 0) {
      WarmUp.run(options, lane, sweep);
    }
    for (long cycle = 0; options.cycles == 0 || cycle < options.cycles; cycle++) {
      options.sizes().forEach(bytes -> report(sweep.measure(bytes)));
    }
    failedChecks += sweep.failedChecks();
  }

  private void report(Row row) {
    busBw.accept(row.outOfPlace().busBw());
    busBw.accept(row.inPlace().busBw());
    reports.forEach(report -> report.add(row));
  }
}
