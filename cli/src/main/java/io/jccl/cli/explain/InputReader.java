package io.jccl.cli.explain;

/**
 * Parses one kind of input. A reader receives the lines of all files, and then explains them
 * together.
 */
public interface InputReader {
  /** Returns the kind of input as a plural phrase, for error messages. */
  String kind();

  /** Consumes the next line, and returns whether the reader recognized it. */
  boolean read(Line line);

  /** Called after the last line of each file. */
  void endFile();

  Explanation explain();
}
