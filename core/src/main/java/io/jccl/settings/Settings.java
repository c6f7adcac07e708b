package io.jccl.settings;

import io.jccl.UniqueId;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * The table of all settings, and their values for one rank. The table feeds the parser, {@code jccl
 * env} and the manual.
 */
public final class Settings {
  /** The values of {@code NCCL_DEBUG}, quietest first. */
  public enum Level {
    NONE,
    VERSION,
    WARN,
    INFO,
    ABORT,
    TRACE
  }

  public static final Setting<Level> DEBUG =
      new Setting<>(
          "NCCL_DEBUG",
          "NONE",
          "NONE, VERSION, WARN, INFO, ABORT or TRACE",
          "How much is logged to standard output: WARN adds failures, INFO set-up, TRACE each call.",
          text -> Level.valueOf(text.toUpperCase(Locale.ROOT)));

  public static final Setting<Duration> TIMEOUT =
      new Setting<>(
          "JCCL_TIMEOUT",
          "600",
          "a positive number of seconds",
          "How long a call, or init, may wait while nothing moves.",
          Settings::seconds);

  public static final Setting<Path> CACHE_DIR =
      new Setting<>(
          "JCCL_CACHE_DIR",
          "",
          "a folder",
          "Where compiled GPU kernels are kept; by default ~/.cache/jccl.",
          Path::of);

  public static final Setting<Integer> RANK =
      new Setting<>(
          "JCCL_RANK",
          "",
          "a whole number from 0",
          "This process's rank. Set by jccl run.",
          text -> atLeast(0, text));

  public static final Setting<Integer> SIZE =
      new Setting<>(
          "JCCL_SIZE",
          "",
          "a whole number from 1",
          "The number of ranks. Set by jccl run.",
          text -> atLeast(1, text));

  public static final Setting<UniqueId> ID =
      new Setting<>(
          "JCCL_ID",
          "",
          "the text of a UniqueId",
          "The job's secret id. Set by jccl run.",
          UniqueId::parse,
          true);

  public static final List<Setting<?>> ALL = List.of(DEBUG, TIMEOUT, CACHE_DIR, RANK, SIZE, ID);

  /** A century: long enough to mean "never", short enough for arithmetic in nanoseconds. */
  private static final BigDecimal LONGEST_SECONDS = BigDecimal.valueOf(100L * 365 * 24 * 3600);

  private final SortedMap<String, String> given = new TreeMap<>();

  private Settings(Map<String, String> environment, Map<String, String> overrides) {
    given.putAll(environment);
    given.putAll(overrides);
    given.entrySet().removeIf(entry -> !isOurs(entry.getKey()) || entry.getValue().isBlank());
  }

  /** This process's environment, with some values replaced. Throws if any is not understood. */
  public static Settings of(Map<String, String> overrides) {
    Settings settings = unchecked(System.getenv(), overrides);
    ALL.forEach(settings::find);
    return settings;
  }

  /** Like {@link #of}, but a bad value only throws when it is asked for. */
  public static Settings unchecked(Map<String, String> environment, Map<String, String> overrides) {
    return new Settings(environment, overrides);
  }

  /** Throws unless a program may set this. NCCL's names pass even where they have no effect. */
  public static void validate(String name, String value) {
    if (name == null || value == null) {
      throw new IllegalArgumentException("a setting needs a name and a value: " + name + "=null");
    }
    Optional<Setting<?>> setting = named(name);
    if (setting.isEmpty() && !name.startsWith("NCCL_")) {
      throw new IllegalArgumentException(
          name + " is not a setting; expected one of " + ALL.stream().map(Setting::name).toList());
    }
    if (setting.isPresent() && !value.isBlank()) {
      setting.get().parse(value);
    }
  }

  /** The value of a setting that has a fallback. */
  public <T> T get(Setting<T> setting) {
    return find(setting).orElseThrow();
  }

  /** The value of a setting, unless it has neither a value nor a fallback. */
  public <T> Optional<T> find(Setting<T> setting) {
    String text = text(setting).orElse(setting.fallback());
    return text.isEmpty() ? Optional.empty() : Optional.of(setting.parse(text));
  }

  /** What the user wrote for a setting, if anything. */
  public Optional<String> text(Setting<?> setting) {
    return Optional.ofNullable(given.get(setting.name()));
  }

  /** The {@code NCCL_} and {@code JCCL_} variables that are set but have no effect. */
  public List<String> withoutEffect() {
    return given.keySet().stream().filter(name -> named(name).isEmpty()).toList();
  }

  private static Optional<Setting<?>> named(String name) {
    return ALL.stream().filter(setting -> setting.name().equals(name)).findFirst();
  }

  private static boolean isOurs(String name) {
    return name.startsWith("NCCL_") || name.startsWith("JCCL_");
  }

  private static Duration seconds(String text) {
    double seconds = new BigDecimal(text).min(LONGEST_SECONDS).doubleValue();
    if (seconds <= 0) {
      throw new IllegalArgumentException("not positive");
    }
    return Duration.ofNanos(Math.round(seconds * 1e9));
  }

  private static int atLeast(int least, String text) {
    int value = Integer.parseInt(text);
    if (value < least) {
      throw new IllegalArgumentException("below " + least);
    }
    return value;
  }
}
