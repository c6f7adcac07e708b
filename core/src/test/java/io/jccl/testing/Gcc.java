package io.jccl.testing;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Compiles C source code, which may include the headers of libibverbs. */
public final class Gcc {
  private Gcc() {}

  /** Compiles the source to {@code output}. Skips the test if gcc or the headers are missing. */
  public static void compile(String source, Path output, String... flags) throws Exception {
    assumeTrue(
        Files.exists(Path.of("/usr/include/infiniband/verbs.h"))
            && Files.exists(Path.of("/usr/bin/gcc")),
        "needs gcc and libibverbs-dev");
    Path file = Files.writeString(output.resolveSibling("source.c"), source);
    List<String> command = new ArrayList<>(List.of("gcc", "-Wall", "-Wextra", "-Werror"));
    command.addAll(List.of(flags));
    command.addAll(List.of("-o", output.toString(), file.toString()));
    Commands.run(command);
  }
}
