package io.jccl.settings;

/**
 * The text that a user wrote for a setting, and where.
 *
 * @param origin {@link #PROGRAM}, {@link #ENVIRONMENT}, or a file and line as {@code path:line}
 */
public record RawValue(String text, String origin) {
  public static final String PROGRAM = "Config";
  public static final String ENVIRONMENT = "environment";

  public boolean isFromFile() {
    return !origin.equals(PROGRAM) && !origin.equals(ENVIRONMENT);
  }

  /**
   * Returns the file and line, to follow the value in a message; empty if the value is not from a
   * file.
   */
  String locationSuffix() {
    return isFromFile() ? " in " + origin : "";
  }
}
