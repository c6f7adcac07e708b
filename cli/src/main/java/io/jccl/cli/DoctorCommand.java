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

/** {@code jccl doctor}. */
@Command(
    name = "doctor",
    description = {
      "Check Java, limits, GPUs, the network and the settings, and end with a real all-reduce.",
      "Under a launcher, check every rank, time the links between them, and name a slow one."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl doctor",
      "  jccl run -n 4 jccl doctor",
      "  srun -N 8 --ntasks-per-node 4 jccl doctor --json"
    })
final class DoctorCommand implements Callable<Integer> {
  @Option(names = "--json", description = "Print JSON, with every link that was timed.")
  boolean json;

  @Override
  public Integer call() {
    PrintStream out = System.out;
    System.setOut(System.err); // NCCL_DEBUG's lines would spoil the report.
    Optional<DoctorReport> report = Doctor.examine();
    report.ifPresent(own -> out.println(json ? Json.text(own) : own));
    return report.filter(DoctorReport::hasErrors).isPresent() ? ExitCode.SOFTWARE : ExitCode.OK;
  }
}
