package io.jccl.examples;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A running example, started with the command that the manual gives. */
final class RunningExample implements AutoCloseable {
  private static final String COMMAND =
      """
      options=$1; shift
      exec bin/jccl run $options java -cp "$(bin/jccl classpath)" "$@"
      """;

  private final Path out;
  private final Path err;
  private final Process launcher;

  /**
   * Starts an example with {@code settings} such as {@code NAME=value}, and launcher {@code
   * options} such as {@code -n 2}.
   */
  RunningExample(
      Path scratch, List<String> settings, String options, String source, String... flags)
      throws IOException {
    List<String> command = new ArrayList<>(List.of("sh", "-c", COMMAND, "sh", options, source));
    command.addAll(List.of(flags));
    command.addAll(0, settings);
    command.addFirst("env");
    out = scratch.resolve("out");
    err = scratch.resolve("err");
    launcher =
        new ProcessBuilder(command)
            .directory(new File(System.getProperty("jccl.root")))
            .redirectOutput(out.toFile())
            .redirectError(err.toFile())
            .start();
  }

  void awaitProgress(String text) throws IOException, InterruptedException {
    while (!Files.readString(err).contains(text)) {
      assertThat(launcher.isAlive()).as(Files.readString(err)).isTrue();
      Thread.sleep(10);
    }
  }

  /** Kills a rank's process, as {@code kill -9} does. */
  void kill(int rank) throws IOException {
    for (ProcessHandle child : launcher.children().toList()) {
      String environment = Files.readString(Path.of("/proc/" + child.pid(), "environ"), ISO_8859_1);
      if (List.of(environment.split("\0", -1)).contains("JCCL_RANK=" + rank)) {
        child.destroyForcibly();
      }
    }
  }

  ExampleResult finish() throws IOException, InterruptedException {
    return new ExampleResult(launcher.waitFor(), Files.readString(out), Files.readString(err));
  }

  @Override
  public void close() {
    launcher.destroy();
  }
}
