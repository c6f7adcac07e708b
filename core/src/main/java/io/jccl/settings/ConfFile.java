package io.jccl.settings;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads one of NCCL's configuration files: lines of {@code NAME=value}. People paste these from
 * shells, so a line may also look as it would there.
 */
final class ConfFile {
  private static final int MOST_BYTES = 1 << 20;
  private static final int LONGEST_LINE = 4096;

  /** Perhaps a prompt, perhaps {@code export}, the name, and the rest. */
  private static final Pattern DEFINITION =
      Pattern.compile("(?i)(?:[^\\s=]*[$#>%]\\s+)?(?:export\\s+)?([NJ]CCL_\\w+)\\s*=(.*)");

  /** In double quotes, in single quotes, or bare. As in a shell, a comment comes after a blank. */
  private static final Pattern VALUE =
      Pattern.compile("(?:\\s*\"([^\"]*)\"\\s*|\\s*'([^']*)'\\s*|(?!\\s*[\"'])(.*?))(?:\\s#.*)?$");

  /** Taken as part of a bare value, it would be lost, and shown wherever the value is. */
  private static final Pattern SECOND_DEFINITION =
      Pattern.compile("(?i)\\S\\s+\\w+=|[\\s;&,][NJ]CCL_\\w+=");

  /** What sets a line that was meant as a definition apart from a title or another program's. */
  private static final Pattern ATTEMPT =
      Pattern.compile("^(?:export\\s+)?[NJ]CCL_\\w|\\b[NJ]CCL_\\w+\\s*=");

  private ConfFile() {}

  /** Adds the file's settings that {@code all} lacks. So, as in NCCL, the first definition wins. */
  static void read(Path file, Map<String, Given> all) {
    List<String> lines = text(file).lines().toList();
    for (int i = 0; i < lines.size(); i++) {
      String line = lines.get(i).strip();
      if (!line.startsWith("#")) {
        define(line, file + ":" + (i + 1), all);
      }
    }
  }

  // The messages never quote the line, which may hold the secret.
  private static void define(String line, String place, Map<String, Given> all) {
    if (line.length() > LONGEST_LINE) {
      throw new IllegalArgumentException(place + " has over " + LONGEST_LINE + " characters");
    }
    Matcher definition = DEFINITION.matcher(line);
    if (definition.matches()) {
      Matcher value = VALUE.matcher(definition.group(2));
      if (!value.matches()
          || (value.group(3) != null && SECOND_DEFINITION.matcher(value.group(3)).find())) {
        throw new IllegalArgumentException(
            place + " is not understood; expected one NAME=value a line, with any quote closed");
      }
      String name = definition.group(1).toUpperCase(Locale.ROOT);
      all.putIfAbsent(name, new Given(value.replaceFirst("$1$2$3").strip(), place));
    } else if (ATTEMPT.matcher(line).find()) {
      throw new IllegalArgumentException(place + " is not understood; expected NAME=value");
    }
  }

  private static String text(Path file) {
    byte[] bytes;
    try (InputStream in = new FileInputStream(file.toFile())) {
      bytes = in.readNBytes(MOST_BYTES + 1);
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot read the settings in " + e.getMessage(), e);
    }
    if (bytes.length > MOST_BYTES) {
      throw new IllegalArgumentException(file + " is over 1 MB; expected a file of settings");
    }
    String text = new String(bytes, UTF_8);
    if (text.indexOf(0) >= 0) {
      throw new IllegalArgumentException(file + " is binary or UTF-16; save it as UTF-8");
    }
    return text.replace("\uFEFF", "").replace('\u00A0', ' ');
  }
}
