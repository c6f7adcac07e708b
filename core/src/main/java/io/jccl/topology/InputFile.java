package io.jccl.topology;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.regex.Pattern;

/**
 * The text of a user's file, cleaned of terminal and editor artifacts, and its name for messages.
 */
public final class InputFile {
  private static final int MAX_BYTES = 4 << 20;

  /**
   * Matches terminal escape codes and invisible characters. Colour codes that were pasted into a
   * web page may have a missing or mangled escape character.
   */
  private static final Pattern ESCAPE_CODES =
      Pattern.compile(
          "\\e\\[[0-9;?]{0,20}[A-Za-z]|\\e\\(B|\\e\\][^\\a\\e\\n"
              + "]{0,500}(?:\\a|\\e\\\\)|[\uFEFF\u200B]"
              + "|(?:[\uFFFD\u241B]|\\^\\[|\\\\(?:e|033|x1[bB]|u001[bB]))?\\[[0-9;]{1,20}m");

  /**
   * The prefix that {@code mpirun --tag-output}, {@code srun --label} or {@code pdsh} puts on a
   * line.
   */
  public static final Pattern RANK_TAG =
      Pattern.compile(
          "(?mi)^ {0,8}(?:\\[[^\\]\\n]{1,80}\\]<std(?:out|err)>:|(?!NIC\\d)[\\w.-]{1,80}:(?=\\s))");

  private final String name;
  private final String text;

  public InputFile(String name, String text) {
    this.name = name;
    if (text.length() > MAX_BYTES) {
      throw tooLarge(name);
    }
    if (text.indexOf(0) >= 0) {
      throw parseError("it is binary, compressed or UTF-16; save it as UTF-8");
    }
    this.text = stripEscapeCodes(text).replace('\u00A0', ' ').replaceAll("\r+\n?", "\n");
  }

  public static InputFile of(Path file) {
    try (InputStream in = new FileInputStream(file.toFile())) {
      return of(file.toString(), in);
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot read " + e.getMessage(), e);
    }
  }

  public static InputFile of(String name, InputStream in) throws IOException {
    byte[] bytes = in.readNBytes(MAX_BYTES + 1);
    if (bytes.length > MAX_BYTES) {
      throw tooLarge(name);
    }
    return new InputFile(name, new String(bytes, UTF_8));
  }

  /** Removes terminal escape codes, including mangled ones. */
  public static String stripEscapeCodes(String text) {
    return ESCAPE_CODES.matcher(text).replaceAll("");
  }

  public String name() {
    return name;
  }

  /** Returns the cleaned text, in which every line ending is a line feed. */
  public String text() {
    return text;
  }

  public IllegalArgumentException parseError(String cause) {
    return parseError(0, cause);
  }

  /**
   * Returns an exception that names the file and line. The cause may quote the file, so it is
   * truncated and its control characters are replaced.
   */
  public IllegalArgumentException parseError(int line, String cause) {
    String truncated = cause.length() > 400 ? cause.substring(0, 400) + "..." : cause;
    String message = name + (line > 0 ? ":" + line : "") + ": " + truncated;
    return new IllegalArgumentException(message.replaceAll("[\\p{Cc}\\p{Cf}]", "?"));
  }

  private static IllegalArgumentException tooLarge(String name) {
    return new IllegalArgumentException(
        name + " is over " + (MAX_BYTES >> 20) + " MB; no topology is that large");
  }
}
