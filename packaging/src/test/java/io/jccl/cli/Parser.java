package io.jccl.cli;

import picocli.CommandLine;

/** Makes the command's own parser available to the tests of other packages. */
public final class Parser {
  private Parser() {}

  public static CommandLine create() {
    return Main.parserFor();
  }
}
