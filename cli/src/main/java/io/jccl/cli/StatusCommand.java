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

/** Implements {@code jccl status}, which shows the state of each rank of the running jobs. */
@Command(
    name = "status",
    description = {
      "Show what each rank of a running job is doing, and which ranks it is waiting for.",
      "Run it as the user who started the job, on a machine that runs one of its ranks."
    },
    footerHeading = "%nExamples:%n",
    footer = {"  jccl status", "  jccl status --json 41872"})
final class StatusCommand implements Callable<Integer> {
  @Parameters(
      paramLabel = "PID",
      description = "Query only these processes (ranks or launchers) and their descendants.")
  List<String> pids = List.of();

  @Option(names = "--json", description = "Print the status as JSON.")
  boolean json;

  @Override
  public Integer call() {
    StatusReport report = StatusQuery.ask(pids.stream().map(StatusCommand::parsePid).toList());
    if (json) {
      System.out.println(Json.text(report));
    } else {
      report.print();
    }
    if (!report.communicators().isEmpty()) {
      return ExitCode.OK;
    }
    if (report.unanswered().isEmpty()) {
      String scope = pids.isEmpty() ? "on this machine" : "among " + pids + " and their children";
      System.err.println(
          "jccl status: no process of this user " + scope + " has an initialized communicator");
    }
    return ExitCode.SOFTWARE;
  }

  /**
   * Parses a pid. This is not a picocli converter, because picocli would replace the error message
   * with "unmatched argument".
   */
  private static long parsePid(String text) {
    if (!text.matches("\\d{1,18}")) {
      throw new IllegalArgumentException(
          "'" + text + "' is not a process id; expected a number such as 41872");
    }
    return Long.parseLong(text);
  }
}
