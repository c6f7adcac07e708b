package io.jccl.cli.text;

import java.util.regex.Pattern;

/** Sanitizes text from files and other processes, so that it cannot control the user's terminal. */
public final class Printable {
  private static final Pattern UNSAFE = Pattern.compile("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]");

  private Printable() {}

  /** Returns the text on one line, with a question mark for each control character. */
  public static String of(String text) {
    return UNSAFE.matcher(text).replaceAll("?");
  }
}
