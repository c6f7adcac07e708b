package io.jccl.cli.explain;

import io.jccl.cli.text.Printable;

/**
 * A line of the input, or a part of one. The components are JSON keys.
 *
 * @param line its number, from 1
 * @param text without colour codes, and with one space between words
 */
public record Line(String file, long line, String text) {
  private static final int LONGEST_QUOTE = 300;

  /** Other text in the same place. */
  public Line with(String other) {
    return new Line(file, line, other);
  }

  /** Short enough to keep, and safe to show. */
  public Line quoted() {
    return quoted(LONGEST_QUOTE);
  }

  Line quoted(int longest) {
    String brief = text.length() > longest ? text.substring(0, longest - 1) + "…" : text;
    return new Line(Printable.of(file), line, Printable.of(brief));
  }

  public String place() {
    return file + ":" + line;
  }
}
