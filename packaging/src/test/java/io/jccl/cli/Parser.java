package io.jccl.cli;

import picocli.CommandLine;

/** Lends the command's own parser to the tests of other packages. */
public final class Parser {
  private Parser() {}

  public static CommandLine create() {
    return Main.parserFor();
  }
}
