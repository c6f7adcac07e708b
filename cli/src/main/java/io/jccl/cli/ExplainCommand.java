package io.jccl.cli;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Input;
import io.jccl.cli.flight.FlightReader;
import io.jccl.cli.json.Json;
import java.nio.file.Path;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code jccl explain}. */
@Command(
    name = "explain",
    description = "Merge a job's flight records, and name the first call that went wrong.",
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl explain ~/.local/state/jccl/flight/jccl-5e0c91d7",
      "  jccl explain --json records/*/rank-*.txt"
    })
final class ExplainCommand implements Runnable {
  @Parameters(
      arity = "1..*",
      paramLabel = "FILE|FOLDER",
      description = "Flight records, or folders of them; - is standard input.")
  List<Path> paths = List.of();

  @Option(names = "--json", description = "Print JSON.")
  boolean json;

  @Override
  public void run() {
    Explanation explanation = Input.explain(paths, List.of(new FlightReader()));
    if (json) {
      System.out.println(Json.text(explanation));
    } else {
      explanation.print();
    }
  }
}
