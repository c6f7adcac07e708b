package io.jccl.cli;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;
import picocli.AutoComplete;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** Implements {@code jccl completion}, which prints a shell completion script. */
@Command(
    name = "completion",
    description = "Print a tab-completion script for bash and zsh.",
    footerHeading = "%nExamples:%n",
    footer = "  source <(jccl completion)")
final class CompletionCommand implements Runnable {
  @Spec @Nullable CommandSpec spec;

  @Override
  public void run() {
    CommandSpec jccl = requireNonNull(spec).root();
    System.out.print(AutoComplete.bash(jccl.name(), jccl.commandLine()));
  }
}
