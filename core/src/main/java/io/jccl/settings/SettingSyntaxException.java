package io.jccl.settings;

/** Tells the user which part of a value does not fit its syntax. */
final class SettingSyntaxException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  SettingSyntaxException(String reason) {
    super(reason);
  }
}
