package io.jccl.cli;

import io.jccl.cli.tune.Tuner;
import java.nio.file.Path;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** Implements {@code jccl tune}, which measures the algorithms and writes a tuning file. */
@Command(
    name = "tune",
    description = {
      "Measure the algorithms on this cluster, and write a file for JCCL_TUNING_FILE.",
      "Start it on every rank, as you would start the job."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  srun -N 8 --ntasks-per-node 4 jccl tune -o eight-nodes.txt",
      "  jccl run -n 4 jccl tune"
    })
final class TuneCommand implements Runnable {
  @Option(
      names = {"-o", "--output"},
      paramLabel = "FILE",
      description =
          "The tuning file that rank 0 writes. An existing file is overwritten only if it is a"
              + " tuning file. Default: jccl-tuning.txt.")
  Path output = Path.of("jccl-tuning.txt");

  @Option(names = "--json", description = "Print the measurements as JSON.")
  boolean json;

  @Override
  public void run() {
    Tuner.run(output, json);
  }
}
