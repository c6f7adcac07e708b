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

/** {@code jccl run}. */
@Command(
    name = "run",
    description = {
      "Run a command as N ranks on this machine.",
      "Each rank gets JCCL_RANK, JCCL_SIZE, JCCL_JOB and JCCL_SECRET, for fromEnvironment()."
          + " Standard input goes to rank 0. When a rank fails, the others are stopped and its"
          + " status is the exit status, unless --restart replaces it. No process is left behind."
    },
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl run -n 2 java -cp \"$(jccl classpath)\" Train.java",
      "  jccl run -n 4 --restart java -cp \"$(jccl classpath)\" Train.java",
      "  jccl run -n 4 jccl perf all_gather -b 1K -e 16M -f 4",
      "  jccl run -n 3 sh -c 'echo rank $JCCL_RANK of $JCCL_SIZE'"
    })
final class RunCommand implements Callable<Integer> {
  /** Far more than a machine has cores, and few enough that a slip does not swamp it. */
  private static final int MOST_RANKS = 1024;

  private static final int USUAL_RESTARTS = 10;

  /** What Java makes of bytes in an argument that it cannot decode. */
  private static final char UNDECODED = 0xfffd;

  @Option(
      names = "-n",
      required = true,
      paramLabel = "N",
      description = "The number of ranks, from 1 to " + MOST_RANKS + ".")
  int ranks;

  @Option(
      names = "--restart",
      description =
          "Replace a rank that fails, and let the others go on. They take the replacement in with"
              + " shrink() and admitReplacements().")
  boolean restart;

  @Option(
      names = "--max-restarts",
      paramLabel = "COUNT",
      description =
          "With --restart: after this many replacements, a failure ends the job. With 0, none"
              + " does: the survivors shrink() and go on. Default: "
              + USUAL_RESTARTS
              + ".")
  Optional<Integer> mostRestarts = Optional.empty();

  @Option(
      names = "--bind-numa",
      description =
          "Hold each rank to one NUMA node, so that its memory and NIC are near. For ranks without"
              + " a GPU.")
  boolean bindNuma;

  @Parameters(
      arity = "1..*",
      paramLabel = "COMMAND",
      description =
          "A program and its arguments, passed on as they are. The bare word java means jccl's own"
              + " JDK, with the flags that the library needs.")
  List<String> command = new ArrayList<>();

  @Override
  public Integer call() throws InterruptedException {
    if (ranks < 1 || ranks > MOST_RANKS) {
      throw new IllegalArgumentException("-n is " + ranks + "; expected 1 to " + MOST_RANKS);
    }
    for (String argument : command) {
      if (argument.indexOf(UNDECODED) >= 0) {
        throw new IllegalArgumentException(
            "the argument '" + argument + "' cannot be passed on as it is; expected UTF-8");
      }
    }
    return LocalJob.run(ranks, withOwnJava(command), restarts(), bindings());
  }

  private IntFunction<CpuBinding> bindings() {
    if (!bindNuma) {
      return _ -> CpuBinding.none();
    }
    NumaNodes numa = NumaNodes.of(Settings.of(Map.of()));
    return rank -> numa.bind(rank, ranks);
  }

  private RestartPolicy restarts() {
    if (!restart && mostRestarts.isPresent()) {
      throw new IllegalArgumentException("--max-restarts needs --restart");
    }
    if (restart && !HostInfo.IS_LINUX) {
      throw new IllegalArgumentException("--restart needs Linux");
    }
    int most = mostRestarts.orElse(restart ? USUAL_RESTARTS : 0);
    if (most < 0) {
      throw new IllegalArgumentException("--max-restarts is " + most + "; expected 0 or more");
    }
    return new RestartPolicy(restart, most);
  }

  private static List<String> withOwnJava(List<String> command) {
    if (!command.getFirst().equals("java")) {
      return command;
    }
    List<String> own = new ArrayList<>();
    own.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    own.addAll(
        List.of("--add-modules", "jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED"));
    own.addAll(command.subList(1, command.size()));
    return own;
  }
}
