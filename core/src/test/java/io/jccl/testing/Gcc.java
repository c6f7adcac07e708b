package io.jccl.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Compiles C against the headers of libibverbs. */
public final class Gcc {
  private Gcc() {}

  /** Skips the test if that cannot be done here. */
  public static void compile(String source, Path output, String... flags) throws Exception {
    assumeTrue(
        Files.exists(Path.of("/usr/include/infiniband/verbs.h"))
            && Files.exists(Path.of("/usr/bin/gcc")),
        "needs gcc and libibverbs-dev");
    Path file = Files.writeString(output.resolveSibling("source.c"), source);
    List<String> command = new ArrayList<>(List.of("gcc", "-Wall", "-Wextra", "-Werror"));
    command.addAll(List.of(flags));
    command.addAll(List.of("-o", output.toString(), file.toString()));
    run(command);
  }

  /** Runs a program, which must succeed, and returns what it printed. */
  public static String run(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String printed = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(process.waitFor()).as("%s printed %s", command, printed).isZero();
    return printed;
  }
}
