package io.jccl.settings;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads one of NCCL's configuration files, which have lines of {@code NAME=value}. Users paste
 * these from shells, so shell syntax such as {@code export} and quotes is accepted too.
 *
 * <p>NCCL does not fail on any content of the file, so a malformed line is only a warning, unless
 * it has a {@code JCCL_} name. No message quotes a line, since the line may hold the secret.
 */
final class ConfFile {
  private static final int MAX_BYTES = 1 << 20;
  private static final int MAX_LINE_LENGTH = 4096;

  /**
   * Matches an optional prompt, an optional {@code export}, the name, and the text after the equals
   * sign.
   */
  private static final Pattern DEFINITION =
      Pattern.compile("(?i)(?:[^\\s=]*[$#>%]\\s+)?(?:export\\s+)?([NJ]CCL_\\w+)\\s*=(.*)");

  /**
   * Matches a value in double quotes, in single quotes, or bare. As in a shell, a comment must
   * follow a blank.
   */
  private static final Pattern VALUE =
      Pattern.compile("(?:\\s*\"([^\"]*)\"\\s*|\\s*'([^']*)'\\s*|(?!\\s*[\"'])(.*?))(?:\\s#.*)?$");

  /**
   * Finds a second definition in a bare value. As part of the value it would have no effect, and
   * would be printed wherever the value is.
   */
  private static final Pattern SECOND_DEFINITION =
      Pattern.compile("(?i)\\S\\s+\\w+=|[\\s;&,][NJ]CCL_\\w+=");

  /** Tells a line that was meant as a definition from a title or another program's setting. */
  private static final Pattern ATTEMPTED_DEFINITION =
      Pattern.compile("^(?:export\\s+)?[NJ]CCL_\\w|\\b[NJ]CCL_\\w+\\s*=");

  private static final Pattern JCCL_NAME = Pattern.compile("JCCL_|(?i:jccl_\\w+\\s*=)");
  private static final Pattern NAME = Pattern.compile("NCCL_[A-Z0-9_]+");

  /** Matches a name and the first word of its value, in a line that cannot be parsed as a whole. */
  private static final Pattern FIRST_WORD =
      Pattern.compile(
          "(?i)\\b(NCCL_\\w+)\\s*=[\\s\"']*+(?!NCCL_\\w+=)((?:(?![;&,]NCCL_\\w+=)[^\\s\"'])*+)");

  private final Map<String, RawValue> all;
  private final List<String> warnings;

  private ConfFile(Map<String, RawValue> all, List<String> warnings) {
    this.all = all;
    this.warnings = warnings;
  }

  /**
   * Adds the file's settings that {@code all} does not have yet. So, as in NCCL, the first
   * definition wins.
   */
  static void read(String file, Map<String, RawValue> all, List<String> warnings) {
    ConfFile reader = new ConfFile(all, warnings);
    List<String> lines = reader.text(file).lines().toList();
    for (int i = 0; i < lines.size(); i++) {
      String line = lines.get(i).strip();
      if (line.indexOf(0) >= 0) {
        reader.warnOrThrow(
            line,
            file + " is binary or UTF-16; save it as UTF-8",
            "without its lines that hold a zero byte");
      } else if (!line.startsWith("#")) {
        reader.define(line, file + ":" + (i + 1));
      }
    }
  }

  private void define(String line, String location) {
    if (line.length() > MAX_LINE_LENGTH) {
      warnOrThrow(
          line, location + " has over " + MAX_LINE_LENGTH + " characters", "without that line");
      return;
    }
    Matcher definition = DEFINITION.matcher(line);
    if (definition.matches()) {
      Matcher value = VALUE.matcher(definition.group(2));
      if (value.matches()
          && (value.group(3) == null || !SECOND_DEFINITION.matcher(value.group(3)).find())) {
        put(definition.group(1), value.replaceFirst("$1$2$3").strip(), location);
      } else {
        parseMalformed(line, location);
      }
    } else if (ATTEMPTED_DEFINITION.matcher(line).find()) {
      Matcher name = NAME.matcher(line);
      String about = name.find() ? "that line for " + name.group() : "that line";
      warnOrThrow(line, location + " is not understood; expected NAME=value", "without " + about);
    }
  }

  /**
   * Takes what it can from a malformed line. Dropping the line could lose the exclusion of an
   * interface.
   */
  private void parseMalformed(String line, String location) {
    List<String> names = new ArrayList<>();
    for (Matcher word = FIRST_WORD.matcher(line.split("\\s#", 2)[0]); word.find(); ) {
      names.add(word.group(1));
      put(word.group(1), word.group(2), location);
    }
    warnOrThrow(
        line,
        location + " is not understood; expected one NAME=value a line, with any quote closed",
        names.isEmpty()
            ? "without that line"
            : "with the first word of the value for " + String.join(" and ", names));
  }

  private void put(String name, String value, String location) {
    all.putIfAbsent(name.toUpperCase(Locale.ROOT), new RawValue(value, location));
  }

  private void warnOrThrow(String line, String problem, String remedy) {
    if (JCCL_NAME.matcher(line.replace("\0", "")).find()) {
      throw new IllegalArgumentException(problem);
    }
    String warning = problem + ". Going on " + remedy;
    if (!warnings.contains(warning)) {
      warnings.add(warning);
    }
  }

  private String text(String file) {
    byte[] bytes;
    try (InputStream in = new FileInputStream(file)) {
      bytes = in.readNBytes(MAX_BYTES + 1);
    } catch (IOException e) {
      warnings.add(
          describeFile(file) + " cannot be read: " + e.getMessage() + ". Going on without it");
      return "";
    }
    String text = new String(bytes, UTF_8);
    if (bytes.length > MAX_BYTES) {
      warnings.add(file + " is over 1 MB. Going on with the lines in its first MB");
      text = text.substring(0, text.lastIndexOf('\n') + 1);
    }
    return text.replace("\uFEFF", "").replace('\u00A0', ' ');
  }

  private String describeFile(String file) {
    RawValue named = all.get(Settings.CONF_FILE.name());
    boolean isNamed = named != null && named.text().strip().equals(file);
    return isNamed ? Settings.CONF_FILE.name() + "=" + file : "a file of settings";
  }
}
