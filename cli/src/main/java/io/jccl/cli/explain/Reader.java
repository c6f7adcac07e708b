package io.jccl.cli.explain;

/** Understands one kind of input. It is shown all files, and then says what they show together. */
public interface Reader {
  /** What it reads, in the plural. */
  String kind();

  /** Takes in a file's text. False if that has nothing of this kind. */
  boolean read(String file, String text);

  Explanation explain();
}
