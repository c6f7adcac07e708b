package io.jccl.cli.explain;

/** Understands one kind of input. It is shown all files, and then says what they show together. */
public interface InputReader {
  /** What it reads, in the plural. */
  String kind();

  /** Takes in the next line. True if that is of this kind. */
  boolean read(Line line);

  /** Follows each file's last line. */
  void endFile();

  Explanation explain();
}
