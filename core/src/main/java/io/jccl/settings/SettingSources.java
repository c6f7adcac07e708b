package io.jccl.settings;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * Collects the settings that the user wrote. The first source that mentions a setting decides it,
 * even with an empty value. The order is: the program, the environment, the user's file, the
 * system's file.
 */
final class SettingSources {
  static final Path SYSTEM_FILE = Path.of("/etc/nccl.conf");

  private SettingSources() {}

  /**
   * Returns the raw values by name, and adds to {@code warnings} for each file or line that it
   * skips.
   */
  static SortedMap<String, RawValue> gather(
      Map<String, String> program,
      Map<String, String> environment,
      Path systemFile,
      List<String> warnings) {
    SortedMap<String, RawValue> all = new TreeMap<>();
    add(program, RawValue.PROGRAM, all);
    add(environment, RawValue.ENVIRONMENT, all);
    RawValue named = all.get(Settings.CONF_FILE.name());
    if (named != null && !named.text().isBlank()) {
      ConfFile.read(named.text().strip(), all, warnings);
    } else {
      addIfExists(home(environment).resolve(".nccl.conf"), all, warnings);
    }
    addIfExists(systemFile, all, warnings);
    return all;
  }

  static Path home(Map<String, String> environment) {
    String home = environment.getOrDefault("HOME", "");
    return Path.of(home.isEmpty() ? System.getProperty("user.home") : home);
  }

  private static void add(Map<String, String> values, String origin, Map<String, RawValue> all) {
    for (Map.Entry<String, String> value : values.entrySet()) {
      if (value.getKey().startsWith("NCCL_") || value.getKey().startsWith("JCCL_")) {
        all.putIfAbsent(value.getKey(), new RawValue(value.getValue(), origin));
      }
    }
  }

  private static void addIfExists(Path file, Map<String, RawValue> all, List<String> warnings) {
    if (Files.exists(file)) {
      ConfFile.read(file.toString(), all, warnings);
    }
  }
}
