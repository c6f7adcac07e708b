package io.jccl.cli;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.InputFiles;
import io.jccl.cli.explain.TextReport;
import io.jccl.cli.flight.FlightReader;
import io.jccl.cli.json.Json;
import io.jccl.cli.nccl.JobReader;
import io.jccl.cli.page.HtmlReport;
import java.io.Console;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** Implements {@code jccl explain}, which diagnoses benchmark results, logs and flight records. */
@Command(
    name = "explain",
    description = "Say what benchmarks, logs and flight records show, and what to try.",
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl explain all_reduce.txt topo.txt",
      "  jccl explain --html report.html before.json after.json",
      "  NCCL_DEBUG=INFO python train.py 2>&1 | jccl explain",
      "  jccl explain ~/.local/state/jccl/flight/jccl-5e0c91d7"
    })
final class ExplainCommand implements Runnable {
  @Parameters(
      paramLabel = "FILE|FOLDER",
      description =
          "The output or JSON of nccl-tests or jccl perf, NCCL's or jccl's logs, flight records,"
              + " and a topology to rate bandwidth against. With - or no file, reads standard"
              + " input.")
  List<Path> paths = List.of();

  @Option(names = "--json", description = "Print JSON.")
  boolean json;

  @Option(names = "--html", paramLabel = "PAGE", description = "Also write a page with plots.")
  @Nullable Path html;

  @Override
  public void run() {
    // In `explain --html a.log b.log`, the user forgot the page's name, and a.log must not be
    // overwritten.
    if (html != null
        && Files.isRegularFile(html)
        && html.toFile().length() > 0
        && !html.toString().matches("(?is).*\\.html?")) {
      throw new IllegalArgumentException(
          "--html would overwrite " + html + ", which is not a page; name one such as report.html");
    }
    Explanation explanation =
        InputFiles.explain(inputPaths(), List.of(new JobReader(), new FlightReader()));
    if (html != null) {
      write(HtmlReport.of(explanation), html);
    }
    if (json) {
      System.out.println(Json.text(explanation));
    } else {
      TextReport.print(explanation, System.out);
    }
  }

  @SuppressWarnings("SystemConsoleNull")
  private List<Path> inputPaths() {
    if (!paths.isEmpty()) {
      return paths;
    }
    Console console = System.console();
    if (console != null && console.isTerminal()) {
      System.err.println("Reading standard input; paste the text, and end it with Ctrl-D.");
    }
    return List.of(InputFiles.STANDARD_INPUT);
  }

  private static void write(String page, Path file) {
    try (OutputStream out = new FileOutputStream(file.toFile())) {
      out.write(page.getBytes(StandardCharsets.UTF_8));
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot write " + e.getMessage(), e);
    }
  }
}
