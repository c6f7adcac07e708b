package io.jccl.examples;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** What an example did, when started with the command that the manual gives. */
record Run(int status, String out, String err) {
  private static final String COMMAND =
      """
      ranks=$1; shift
      exec bin/jccl run -n "$ranks" java -cp "$(bin/jccl classpath)" "$@"
      """;

  static Run of(Path scratch, int ranks, String source, String... flags)
      throws IOException, InterruptedException {
    return of(scratch, List.of(), ranks, source, flags);
  }

  /** With {@code settings} such as {@code NAME=value}. */
  static Run of(Path scratch, List<String> settings, int ranks, String source, String... flags)
      throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(List.of("sh", "-c", COMMAND, "sh", "" + ranks, source));
    command.addAll(List.of(flags));
    command.addAll(0, settings);
    command.addFirst("env");
    Path out = scratch.resolve("out");
    Path err = scratch.resolve("err");
    Process process =
        new ProcessBuilder(command)
            .directory(new File(System.getProperty("jccl.root")))
            .redirectOutput(out.toFile())
            .redirectError(err.toFile())
            .start();
    try {
      return new Run(process.waitFor(), Files.readString(out), Files.readString(err));
    } finally {
      process.destroy();
    }
  }
}
