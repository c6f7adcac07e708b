package io.jccl.cli;

import io.jccl.cli.perf.GpuOption;
import io.jccl.cli.tune.Tuner;
import java.nio.file.Path;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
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

  @Mixin GpuOption gpuOption = new GpuOption();

  @Option(
      names = "--seconds",
      paramLabel = "N",
      description =
          "About how long to time host memory, and then GPU memory. More time gives steadier times,"
              + " and larger sizes on a slow network. Default: 60.")
  int seconds = 60;

  @Option(names = "--json", description = "Print the measurements as JSON.")
  boolean json;

  @Override
  public void run() {
    if (seconds < 1) {
      throw new IllegalArgumentException("--seconds is " + seconds + "; expected at least 1");
    }
    Tuner.run(output, json, gpuOption, seconds);
  }
}
