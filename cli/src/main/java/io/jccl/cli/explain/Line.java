package io.jccl.cli.explain;

import io.jccl.cli.text.Printable;

/**
 * A line of the input, or a part of one. The components are JSON keys.
 *
 * @param line the line number, from 1
 * @param text the text without colour codes, and with one space between words
 */
public record Line(String file, long line, String text) {
  private static final int MAX_QUOTE_LENGTH = 300;

  /** Returns a line with the same file and number, and different text. */
  public Line withText(String other) {
    return new Line(file, line, other);
  }

  /** Returns a truncated copy without control characters, which is safe to keep and to print. */
  public Line quoted() {
    return quoted(MAX_QUOTE_LENGTH);
  }

  Line quoted(int maxLength) {
    String truncated = text.length() > maxLength ? text.substring(0, maxLength - 1) + "…" : text;
    return new Line(Printable.of(file), line, Printable.of(truncated));
  }

  public String location() {
    return file + ":" + line;
  }
}
