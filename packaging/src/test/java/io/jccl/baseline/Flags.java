package io.jccl.baseline;

import static java.util.Objects.requireNonNullElse;

import io.jccl.cli.Parser;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import picocli.CommandLine;
import picocli.CommandLine.Model.ArgSpec;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/**
 * Lists each command, its flags and parameters, how many values they take, and their listed values.
 */
final class Flags {
  private Flags() {}

  static Stream<CommandSpec> commands() {
    CommandLine jccl = Parser.create();
    return Stream.concat(Stream.of(jccl), jccl.getSubcommands().values().stream())
        .map(CommandLine::getCommandSpec);
  }

  static Stream<String> all() {
    List<String> lines = new ArrayList<>();
    for (CommandSpec command : commands().toList()) {
      lines.add(command.qualifiedName());
      for (ArgSpec argument : command.args()) {
        List<String> names =
            argument instanceof OptionSpec flag ? List.of(flag.names()) : List.of("PARAMETER");
        String start = command.qualifiedName() + " ";
        names.forEach(name -> lines.add(start + name + " takes " + argument.arity()));
        requireNonNullElse(argument.completionCandidates(), List.<String>of())
            .forEach(value -> lines.add(start + names.getLast() + " may be " + value));
      }
    }
    return lines.stream();
  }
}
