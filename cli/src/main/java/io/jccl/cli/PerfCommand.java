package io.jccl.cli;

import io.jccl.cli.perf.PerfOptions;
import io.jccl.cli.perf.PerfRun;
import io.jccl.cli.perf.SimulationOptions;
import io.jccl.cli.perf.SimulationReport;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.ParseResult;
import picocli.CommandLine.Spec;

/** Implements {@code jccl perf}, which benchmarks a collective or simulates it on a cluster. */
@Command(
    name = "perf",
    description = {
      "Benchmark a collective and check its results, as nccl-tests does.",
      "The number of ranks per process is -t times -g. To start several processes, use jccl run or"
          + " another launcher. A SIZE is a number of bytes, with an optional suffix K, M or G."
    },
    abbreviateSynopsis = true,
    sortOptions = false,
    usageHelpWidth = 100,
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl perf all_reduce -b 8 -e 128M -f 2 -g 2",
      "  jccl perf reduce_scatter -b 1M -e 1M -g 3 -d all -o all -w 0",
      "  jccl run -n 2 jccl perf all_gather -b 1K -e 64M -f 4 --buffers shared -J result.json",
      "  jccl perf all_reduce -b 8 -e 1G -f 4 --simulate --hosts 64 --bandwidth 25"
    })
final class PerfCommand implements Callable<Integer> {
  @Mixin PerfOptions options = new PerfOptions();
  @Mixin SimulationOptions simulationOptions = new SimulationOptions();

  @SuppressWarnings("NullAway.Init")
  @Spec
  CommandSpec spec;

  @Override
  public Integer call() throws InterruptedException {
    ParseResult parsed = spec.commandLine().getParseResult();
    simulationOptions.check(parsed);
    if (simulationOptions.isEnabled()) {
      SimulationReport.print(options, simulationOptions);
      return ExitCode.OK;
    }
    boolean passed = PerfRun.run(options, parsed.originalArgs());
    return passed ? ExitCode.OK : ExitCode.SOFTWARE;
  }
}
