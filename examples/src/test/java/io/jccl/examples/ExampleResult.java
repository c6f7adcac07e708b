package io.jccl.examples;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** The exit status and output of an example. */
record ExampleResult(int status, String out, String err) {
  static ExampleResult of(Path scratch, int ranks, String source, String... flags)
      throws IOException, InterruptedException {
    return of(scratch, List.of(), ranks, source, flags);
  }

  /** Runs an example with {@code settings} such as {@code NAME=value}. */
  static ExampleResult of(
      Path scratch, List<String> settings, int ranks, String source, String... flags)
      throws IOException, InterruptedException {
    try (RunningExample example =
        new RunningExample(scratch, settings, "-n " + ranks, source, flags)) {
      return example.finish();
    }
  }
}
