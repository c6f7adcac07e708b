package io.jccl.cli;

import io.jccl.cli.json.Json;
import io.jccl.cli.trace.TraceSummary;
import io.jccl.settings.Settings;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** Implements {@code jccl trace}, which merges a job's traces and finds stragglers. */
@Command(
    name = "trace",
    description = {
      "Merge a job's traces into one timeline for Perfetto, and report stragglers.",
      "To make a job write traces, set JCCL_TRACE_DIR to a folder."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  JCCL_TRACE_DIR=traces jccl run -n 4 java -cp \"$(jccl classpath)\" Train.java",
      "  jccl trace traces",
      "  jccl trace --json -o slow-run.json node1/traces node2/traces"
    })
final class TraceCommand implements Runnable {
  @Parameters(
      paramLabel = "FILE|FOLDER",
      description = "Trace files, or folders that contain them. Default: JCCL_TRACE_DIR.")
  List<Path> paths = List.of();

  @Option(
      names = {"-o", "--output"},
      paramLabel = "FILE",
      description =
          "The timeline file to write. An existing file is overwritten only if it is a timeline."
              + " Default: jccl-trace.json.")
  Path output = Path.of("jccl-trace.json");

  @Option(names = "--json", description = "Print the summary as JSON.")
  boolean json;

  @Override
  public void run() {
    TraceSummary summary =
        TraceSummary.merge(paths.isEmpty() ? List.of(defaultFolder()) : paths, output);
    if (json) {
      System.out.println(Json.text(summary));
    } else {
      summary.print();
    }
  }

  private static Path defaultFolder() {
    return Settings.unchecked(System.getenv(), Map.of())
        .find(Settings.TRACE_DIR)
        .orElseThrow(
            () ->
                new IllegalArgumentException(
                    "expected trace files or a folder of them, since JCCL_TRACE_DIR is not set"));
  }
}
