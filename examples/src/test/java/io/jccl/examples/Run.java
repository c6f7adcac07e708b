package io.jccl.examples;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** What an example did. */
record Run(int status, String out, String err) {
  static Run of(Path scratch, int ranks, String source, String... flags)
      throws IOException, InterruptedException {
    return of(scratch, List.of(), ranks, source, flags);
  }

  /** With {@code settings} such as {@code NAME=value}. */
  static Run of(Path scratch, List<String> settings, int ranks, String source, String... flags)
      throws IOException, InterruptedException {
    try (Launch launch = new Launch(scratch, settings, "-n " + ranks, source, flags)) {
      return launch.finish();
    }
  }
}
