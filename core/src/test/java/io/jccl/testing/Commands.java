package io.jccl.testing;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;

/** Runs other programs. */
public final class Commands {
  private Commands() {}

  /** Runs a command, asserts that it exits with status 0, and returns its output. */
  public static String run(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String printed = process.inputReader().readAllAsString();
    assertThat(process.waitFor()).as("%s printed %s", command, printed).isZero();
    return printed;
  }
}
