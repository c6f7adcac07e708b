package io.jccl.cli;

import io.jccl.cli.text.Printable;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

/**
 * Provides the help and the usage errors of {@code jccl exec}. If the program exists, this class is
 * never reached: {@code bin/jccl} replaces itself with the program by {@code exec}, which a JVM
 * cannot do.
 */
@Command(
    name = "exec",
    description = {
      "Run a program with jccl as its libnccl.so.2.",
      "The program and its children load jccl's library instead of their own NCCL. A process starts"
          + " a JVM when it first creates a unique id or a communicator, or allocates memory"
          + " through NCCL. The program receives signals directly, and its exit status is the exit"
          + " status of this command."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl exec torchrun --nproc-per-node 2 train.py",
      "  jccl exec mpirun -np 2 all_reduce_perf -b 8 -e 128M -f 2",
      "  mpirun -np 16 --hostfile hosts jccl exec ./solver"
    })
final class ExecCommand implements Callable<Integer> {
  @Parameters(
      paramLabel = "COMMAND",
      arity = "1..*",
      description = "The program and its arguments.")
  List<String> command = List.of();

  @Override
  public Integer call() {
    throw new IllegalArgumentException(
        "cannot run " + Printable.of(command.getFirst()) + ": there is no such program");
  }
}
