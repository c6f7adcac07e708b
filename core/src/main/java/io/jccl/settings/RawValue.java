package io.jccl.settings;

/**
 * What a user wrote for a setting.
 *
 * @param origin {@link #PROGRAM}, {@link #ENVIRONMENT}, or a file and line as {@code path:line}
 */
public record RawValue(String text, String origin) {
  public static final String PROGRAM = "Config";
  public static final String ENVIRONMENT = "environment";

  public boolean isFromFile() {
    return !origin.equals(PROGRAM) && !origin.equals(ENVIRONMENT);
  }

  /** The file and line, to follow the value in a message; empty if it is from no file. */
  String place() {
    return isFromFile() ? " in " + origin : "";
  }
}
