package io.jccl.launch;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Runs real launchers on two hosts that are made of network namespaces. The launchers listen on
 * every address that they find, so even a job on one machine runs in a namespace.
 */
final class LauncherCluster implements AutoCloseable {
  private static final Path ROOT = Path.of(System.getProperty("jccl.root"));
  private static final Path SCRIPTS = ROOT.resolve("core/src/test/resources/io/jccl/launch");
  private static final String HOSTS = ROOT.resolve("bench/hosts").toString();

  record Result(int status, String output) {}

  private final Path folder;
  private final Map<String, String> environment = new HashMap<>();
  private final List<Process> services = new ArrayList<>();

  LauncherCluster(Path folder) throws IOException {
    this.folder = folder;
    environment.put("PATH", System.getenv("PATH"));
    environment.put("HOME", folder.toString());
    environment.put("TMPDIR", folder.toString());
    environment.put("LAUNCHERS", System.getenv("LAUNCHERS"));
    environment.put("HOSTS_COMMAND", HOSTS);
    environment.put("RSH", SCRIPTS.resolve("rsh.sh").toString());
    environment.put("PROGRAM", writeRankScript().toString());
    environment.put("HOSTS_ID", startService(HOSTS, "up", "2"));
  }

  /**
   * Writes a script that runs {@link LaunchedRank}, so that no launcher has to pass on Java's
   * arguments.
   */
  private Path writeRankScript() throws IOException {
    String text =
        """
        #!/bin/sh
        exec '%s/bin/java' -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx256m \
          --enable-native-access=ALL-UNNAMED -cp '%s' %s "$@"
        """
            .formatted(
                System.getProperty("java.home"),
                System.getProperty("java.class.path"),
                LaunchedRank.class.getName());
    Path script = Files.writeString(folder.resolve("program"), text);
    assertThat(script.toFile().setExecutable(true)).isTrue();
    return script;
  }

  void startSlurm() throws IOException {
    Path slurm = Files.createDirectory(folder.resolve("slurm"));
    startService(SCRIPTS.resolve("slurm.sh").toString(), slurm.toString());
    environment.put("SLURM_CONF", slurm.resolve("slurm.conf").toString());
  }

  /**
   * Starts a command that runs until its standard input ends. Returns its first line of output,
   * which says that it is ready.
   */
  private String startService(String... command) throws IOException {
    Process service = builder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    services.add(service);
    String line = service.inputReader().readLine();
    assertThat(line).as("the first line of %s", command[0]).isNotNull();
    return line;
  }

  /** Runs a shell command line on host0. */
  Result run(String line) throws Exception {
    Path output = Files.createTempFile(folder, "output", ".txt");
    Process process =
        builder(HOSTS, "on", "host0", "bash", "-c", line)
            .redirectErrorStream(true)
            .redirectOutput(output.toFile())
            .start();
    try {
      process.getOutputStream().close();
      boolean ended = process.waitFor(100, TimeUnit.SECONDS);
      assertThat(ended).as("ended; it printed %s", Files.readString(output)).isTrue();
      return new Result(process.exitValue(), Files.readString(output));
    } finally {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
  }

  private ProcessBuilder builder(String... command) {
    ProcessBuilder builder = new ProcessBuilder(command).directory(folder.toFile());
    builder.environment().clear();
    builder.environment().putAll(environment);
    return builder;
  }

  @Override
  public void close() throws IOException {
    for (Process service : services.reversed()) {
      service.getOutputStream().close();
      service.onExit().join();
    }
  }
}
