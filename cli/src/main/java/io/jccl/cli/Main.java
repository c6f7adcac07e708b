package io.jccl.cli;

import io.jccl.JcclException;
import io.jccl.settings.Version;
import java.io.PrintWriter;
import java.util.Locale;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/**
 * The entry point of the {@code jccl} command. It runs a subcommand and maps failures to exit
 * statuses.
 */
@Command(
    name = "jccl",
    description = "Collective communication for the JVM, on host and GPU memory.",
    synopsisSubcommandLabel = "COMMAND",
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl perf all_reduce -b 8 -e 128M -f 2 -g 2",
      "  jccl run -n 2 java -cp \"$(jccl classpath)\" Train.java",
      "  jccl perf --help",
      "",
      "Exit status: 0 success, 1 failure, 2 usage error or unreadable input."
    })
public final class Main {
  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = ScopeType.INHERIT,
      description = "Show this help.")
  boolean help;

  @Option(names = "--version", versionHelp = true, description = "Show the version.")
  boolean version;

  private Main() {}

  public static void main(String[] args) {
    Locale.setDefault(Locale.ROOT); // Scripts parse the numbers in the output.
    System.exit(parserFor(args).execute(args));
  }

  static CommandLine parserFor(String... args) {
    CommandLine jccl = new CommandLine(new Main());
    jccl.getCommandSpec().version("jccl " + Version.TEXT);
    // Registering a subcommand takes time, and every rank waits for the launcher to start. So `run`
    // skips the other subcommands.
    if (args.length == 0 || !args[0].equals("run")) {
      jccl.addSubcommand(new PerfCommand())
          .addSubcommand(new TuneCommand())
          .addSubcommand(new StatusCommand())
          .addSubcommand(new ExplainCommand())
          .addSubcommand(new TopoCommand())
          .addSubcommand(new DoctorCommand())
          .addSubcommand(new TraceCommand())
          .addSubcommand(new CommandLine(new ExecCommand()).setStopAtPositional(true))
          .addSubcommand(new ClasspathCommand())
          .addSubcommand(new EnvCommand())
          .addSubcommand(new CompletionCommand());
    }
    jccl.addSubcommand(new CommandLine(new RunCommand()).setStopAtPositional(true))
        .setExpandAtFiles(false)
        .setOverwrittenOptionsAllowed(true)
        .setParameterExceptionHandler((usageError, _) -> reportError(usageError))
        .setExecutionExceptionHandler(Main::reportError);
    NumberConverters.register(jccl);
    return jccl;
  }

  private static int reportError(ParameterException usageError) {
    CommandLine command = usageError.getCommandLine();
    PrintWriter err = command.getErr();
    err.println(name(command) + ": " + usageError.getMessage());
    UnmatchedArgumentException.printSuggestions(usageError, err);
    err.println("See '" + name(command) + " --help'.");
    return ExitCode.USAGE;
  }

  /**
   * Prints an invalid argument or a {@link JcclException} as a message, and returns its exit
   * status. Any other exception is a bug in jccl, and is rethrown with its stack trace.
   */
  private static int reportError(Exception failure, CommandLine command, ParseResult parsed)
      throws Exception {
    int status =
        switch (failure) {
          case IllegalArgumentException _ -> ExitCode.USAGE;
          case JcclException _ -> ExitCode.SOFTWARE;
          default -> throw failure;
        };
    command.getErr().println(name(command) + ": " + failure.getMessage());
    return status;
  }

  private static String name(CommandLine command) {
    return command.getCommandSpec().qualifiedName();
  }
}
