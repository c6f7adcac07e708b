package io.jccl.cli;

import io.jccl.cli.json.Json;
import io.jccl.cli.status.StatusQuery;
import io.jccl.cli.status.StatusReport;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code jccl status}. */
@Command(
    name = "status",
    description = {
      "Ask live jobs where each rank is, and who waits for whom.",
      "Run it as the job's user, on a machine that has one of its ranks."
    },
    footerHeading = "%nExamples:%n",
    footer = {"  jccl status", "  jccl status --json 41872"})
final class StatusCommand implements Callable<Integer> {
  @Parameters(
      paramLabel = "PID",
      description = "Ask only these processes and those that they started: a rank, or a launcher.")
  List<String> pids = List.of();

  @Option(names = "--json", description = "Print JSON.")
  boolean json;

  @Override
  public Integer call() {
    StatusReport report = StatusQuery.ask(pids.stream().map(StatusCommand::pid).toList());
    if (json) {
      System.out.println(Json.text(report));
    } else {
      report.print();
    }
    if (!report.communicators().isEmpty()) {
      return ExitCode.OK;
    }
    if (report.unanswered().isEmpty()) {
      String whose = pids.isEmpty() ? "on this machine" : "among " + pids + " and their children";
      System.err.println(
          "jccl status: no process of this user "
              + whose
              + " has a communicator that is past init");
    }
    return ExitCode.SOFTWARE;
  }

  /** No converter, whose complaint picocli would turn into "unmatched argument". */
  private static long pid(String text) {
    if (!text.matches("\\d{1,18}")) {
      throw new IllegalArgumentException(
          "'" + text + "' is not a process id; expected a number such as 41872");
    }
    return Long.parseLong(text);
  }
}
