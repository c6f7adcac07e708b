package io.jccl.cli;

import io.jccl.cli.doctor.Doctor;
import io.jccl.cli.doctor.DoctorReport;
import io.jccl.cli.json.Json;
import java.io.PrintStream;
import java.util.Optional;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;

/** Implements {@code jccl doctor}, which checks an installation and the links of a job. */
@Command(
    name = "doctor",
    description = {
      "Check Java, resource limits, GPUs, the network and the settings, then run a test"
          + " all-reduce.",
      "Under a launcher, it checks every rank, measures the links between the ranks and reports"
          + " slow links."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl doctor",
      "  jccl run -n 4 jccl doctor",
      "  srun -N 8 --ntasks-per-node 4 jccl doctor --json"
    })
final class DoctorCommand implements Callable<Integer> {
  @Option(
      names = "--json",
      description = "Print the report as JSON, including every measured link.")
  boolean json;

  @Override
  public Integer call() {
    PrintStream out = System.out;
    System.setOut(System.err); // Keep NCCL_DEBUG output out of the report.
    Optional<DoctorReport> report = Doctor.run();
    report.ifPresent(result -> out.println(json ? Json.text(result) : result));
    return report.filter(DoctorReport::hasErrors).isPresent() ? ExitCode.SOFTWARE : ExitCode.OK;
  }
}
