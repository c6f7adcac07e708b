package io.jccl.cli;

import io.jccl.cli.run.LocalJob;
import io.jccl.cli.run.RestartPolicy;
import io.jccl.os.HostInfo;
import io.jccl.settings.Settings;
import io.jccl.topology.CpuBinding;
import io.jccl.topology.NumaNodes;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.function.IntFunction;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** Implements {@code jccl run}, the launcher for jobs on one machine. */
@Command(
    name = "run",
    description = {
      "Run a command as N ranks on this machine.",
      "Each rank gets JCCL_RANK, JCCL_SIZE, JCCL_JOB and JCCL_SECRET, which"
          + " Communicator.fromEnvironment() reads. Standard input goes to rank 0. Without"
          + " --restart, when a rank fails, jccl run terminates the other ranks and exits with the"
          + " failed rank's status. No process of the job is left running."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl run -n 2 java -cp \"$(jccl classpath)\" Train.java",
      "  jccl run -n 4 --restart java -cp \"$(jccl classpath)\" Train.java",
      "  jccl run -n 4 jccl perf all_gather -b 1K -e 16M -f 4",
      "  jccl run -n 3 sh -c 'echo rank $JCCL_RANK of $JCCL_SIZE'"
    })
final class RunCommand implements Callable<Integer> {
  /** Far more than a machine has cores, but low enough that a typo in -n does not overload it. */
  private static final int MAX_RANKS = 1024;

  private static final int DEFAULT_MAX_RESTARTS = 10;

  /** The character that Java substitutes for bytes of an argument that it cannot decode. */
  private static final char REPLACEMENT_CHARACTER = 0xfffd;

  @Option(
      names = "-n",
      required = true,
      paramLabel = "N",
      description = "The number of ranks, from 1 to " + MAX_RANKS + ".")
  int ranks;

  @Option(
      names = "--restart",
      description =
          "Start a replacement for a rank that fails, and keep the other ranks running. They must"
              + " call shrink() and then admitReplacements() to add the replacement.")
  boolean restart;

  @Option(
      names = "--max-restarts",
      paramLabel = "COUNT",
      description =
          "With --restart, the maximum number of replacements; the next failure ends the job. With"
              + " 0, failed ranks are not replaced and do not end the job: the other ranks call"
              + " shrink() and continue. Default: "
              + DEFAULT_MAX_RESTARTS
              + ".")
  Optional<Integer> maxRestarts = Optional.empty();

  @Option(
      names = "--bind-numa",
      description =
          "Bind each rank to one NUMA node, close to its memory and NIC. Meant for ranks that use"
              + " no GPU.")
  boolean bindNuma;

  @Parameters(
      arity = "1..*",
      paramLabel = "COMMAND",
      description =
          "The program and its arguments, which are passed unchanged. If the program is 'java' with"
              + " no path, jccl's own JDK is used, with the flags that the library needs.")
  List<String> command = new ArrayList<>();

  @Override
  public Integer call() throws InterruptedException {
    if (ranks < 1 || ranks > MAX_RANKS) {
      throw new IllegalArgumentException("-n is " + ranks + "; expected 1 to " + MAX_RANKS);
    }
    for (String argument : command) {
      if (argument.indexOf(REPLACEMENT_CHARACTER) >= 0) {
        throw new IllegalArgumentException(
            "the argument '" + argument + "' cannot be passed unchanged; expected UTF-8");
      }
    }
    return LocalJob.run(ranks, resolveJava(command), restartPolicy(), bindings());
  }

  private IntFunction<CpuBinding> bindings() {
    if (!bindNuma) {
      return _ -> CpuBinding.none();
    }
    NumaNodes numa = NumaNodes.of(Settings.of(Map.of()));
    return rank -> numa.bind(rank, ranks);
  }

  private RestartPolicy restartPolicy() {
    if (!restart && maxRestarts.isPresent()) {
      throw new IllegalArgumentException("--max-restarts needs --restart");
    }
    if (restart && !HostInfo.IS_LINUX) {
      throw new IllegalArgumentException("--restart needs Linux");
    }
    int limit = maxRestarts.orElse(restart ? DEFAULT_MAX_RESTARTS : 0);
    if (limit < 0) {
      throw new IllegalArgumentException("--max-restarts is " + limit + "; expected 0 or more");
    }
    return new RestartPolicy(restart, limit);
  }

  private static List<String> resolveJava(List<String> command) {
    if (!command.getFirst().equals("java")) {
      return command;
    }
    List<String> resolved = new ArrayList<>();
    resolved.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    resolved.addAll(
        List.of("--add-modules", "jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED"));
    resolved.addAll(command.subList(1, command.size()));
    return resolved;
  }
}
