package io.jccl.cli.perf;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Runs {@code jccl perf} in one of its processes. */
public final class PerfRun {
  private PerfRun() {}

  /**
   * Runs the benchmark and reports the results. Returns whether all checked values were correct.
   */
  public static boolean run(PerfOptions options, List<String> arguments)
      throws InterruptedException {
    OptionValidator.check(options);
    PrintStream out = System.out;
    if (options.json) {
      System.setOut(System.err); // Keep NCCL_DEBUG output out of the JSON.
    }
    try (Communicator processes =
        Communicator.fromEnvironment(LocalRanks.config(options).build())) {
      OptionValidator.checkRanks(options, processes.size() * options.ranksPerProcess());
      DevicePlacement placement = DevicePlacement.choose(options, processes);
      List<PerfReport> reports =
          processes.rank() == 0 ? reports(options, arguments, out) : List.of();
      Settings settings = Settings.of(Map.of());
      try {
        return new LocalRanks(options, placement, processes)
            .run(
                comm -> {
                  CompressionRounding rounding = CompressionRounding.of(settings, comm);
                  List<PerfReport> rankReports = comm.rank() == 0 ? reports : List.of();
                  return new PerfRank(options, placement, rounding, comm, rankReports).run();
                });
      } catch (JcclException failure) {
        reports.forEach(report -> report.fail(failure));
        throw failure;
      }
    }
  }

  private static List<PerfReport> reports(
      PerfOptions options, List<String> arguments, PrintStream out) {
    System.getenv().keySet().stream()
        .filter(name -> name.startsWith("NCCL_TESTS_"))
        .forEach(name -> Log.warnUserOnce(name + " has no effect on jccl perf"));
    List<PerfReport> reports = new ArrayList<>();
    if (options.jsonFile != null) {
      Path file = JsonFile.create(options.jsonFile);
      System.out.println("# Writing JSON output to " + file);
      reports.add(new JsonReport(options, arguments, text -> JsonFile.write(file, text)));
    }
    reports.add(
        options.json
            ? new JsonReport(options, arguments, out::println)
            : new TableReport(options, out));
    return reports;
  }
}
