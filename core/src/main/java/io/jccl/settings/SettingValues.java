package io.jccl.settings;

import static java.util.Objects.requireNonNull;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;

/** Holds the values of the {@link Settings} for one rank. */
public abstract sealed class SettingValues permits Settings {
  /** NCCL's limit, both for channels and for the sockets of a link. */
  private static final int MAX_CHANNELS = 64;

  private final List<String> warnings = new ArrayList<>();
  private final Map<Setting<?>, FallbackValue> fallbacks = new HashMap<>();
  private final SortedMap<String, RawValue> written;
  private final Path home;

  SettingValues(Map<String, String> environment, Map<String, String> overrides) {
    written = SettingSources.gather(overrides, environment, SettingSources.SYSTEM_FILE, warnings);
    home = SettingSources.home(environment);
    for (Setting<?> setting : Settings.ALL) {
      RawValue raw = raw(setting).orElse(null);
      if (raw != null && setting.name().startsWith("NCCL_")) {
        addFallbackIfNeeded(setting, raw);
      }
    }
  }

  private void addFallbackIfNeeded(Setting<?> setting, RawValue raw) {
    try {
      setting.parse(raw);
    } catch (IllegalArgumentException e) {
      FallbackValue fallback = FallbackValue.of(setting, raw.text().strip()).orElse(null);
      if (fallback != null) {
        fallbacks.put(setting, fallback);
        warnings.add(e.getMessage() + ". Using " + describeEffective(setting));
      }
    }
  }

  private String describeEffective(Setting<?> setting) {
    return effectiveText(setting).isEmpty()
        ? "the default"
        : setting.name() + "=" + effectiveText(setting);
  }

  /**
   * Throws unless a program may set this name to this value. Any {@code NCCL_} name is accepted,
   * even one that has no effect.
   */
  public static void validate(String name, String value) {
    if (name == null || value == null) {
      throw new IllegalArgumentException("a setting needs a name and a value: " + name + "=null");
    }
    Optional<Setting<?>> setting = named(name);
    if (setting.isEmpty() && !name.startsWith("NCCL_")) {
      List<String> names = Settings.ALL.stream().map(Setting::name).toList();
      throw new IllegalArgumentException(name + " is not a setting; expected one of " + names);
    }
    if (setting.isPresent() && !value.isBlank()) {
      setting.get().parse(new RawValue(value, RawValue.PROGRAM));
    }
  }

  /** Returns the value of a setting that has a default. */
  public <T> T get(Setting<T> setting) {
    return find(setting).orElseThrow();
  }

  /** Returns the value of a setting; empty if it is unset and has no default. */
  public <T> Optional<T> find(Setting<T> setting) {
    FallbackValue fallback = fallbacks.get(setting);
    if (fallback != null && fallback.value() != null) {
      return Optional.of(setting.cast(fallback.value()));
    }
    RawValue raw =
        isSet(setting)
            ? raw(setting).orElseThrow()
            : new RawValue(setting.defaultText(), RawValue.PROGRAM);
    return raw.text().isEmpty() ? Optional.empty() : Optional.of(setting.parse(raw));
  }

  /** Whether the user has given a setting a value that was not replaced by the default. */
  public boolean isSet(Setting<?> setting) {
    FallbackValue fallback = fallbacks.get(setting);
    return fallback == null ? raw(setting).isPresent() : fallback.value() != null;
  }

  /** Returns the value in effect, as text; empty if there is none. */
  public String effectiveText(Setting<?> setting) {
    if (!isSet(setting)) {
      return setting.defaultText();
    }
    return isReplaced(setting)
        ? requireNonNull(fallbacks.get(setting)).text()
        : text(setting).orElseThrow().strip();
  }

  /** Whether a {@link FallbackValue} is used instead of what the user wrote. */
  public boolean isReplaced(Setting<?> setting) {
    return fallbacks.containsKey(setting);
  }

  /**
   * Returns a warning for each value that was replaced, and for each file or line that was skipped.
   */
  public List<String> warnings() {
    return List.copyOf(warnings);
  }

  /** Throws if what the user wrote for a setting is not understood, even if it was replaced. */
  public void check(Setting<?> setting) {
    RawValue raw = raw(setting).orElse(null);
    if (raw != null) {
      setting.parse(raw);
    }
  }

  /** Returns what the user wrote for a setting, if anything, and where. */
  public Optional<RawValue> raw(Setting<?> setting) {
    return raw(setting.name());
  }

  Optional<RawValue> raw(String name) {
    RawValue raw = written.get(name);
    return raw == null || raw.text().isBlank() ? Optional.empty() : Optional.of(raw);
  }

  /** Returns what the user wrote for a setting, if anything. */
  public Optional<String> text(Setting<?> setting) {
    return raw(setting).map(RawValue::text);
  }

  /** Returns the {@code NCCL_} and {@code JCCL_} variables that are set but have no effect. */
  public List<String> withoutEffect() {
    List<String> names = new ArrayList<>();
    for (String name : written.keySet()) {
      if (named(name).isEmpty() && !written.get(name).text().isBlank()) {
        names.add(name);
      }
    }
    return names;
  }

  /** Returns the number of channels nearest to {@code wanted} that the user's limits allow. */
  public int channels(int wanted) {
    int min = find(Settings.MIN_NCHANNELS).orElse(find(Settings.MIN_NRINGS).orElse(1));
    int max = find(Settings.MAX_NCHANNELS).orElse(find(Settings.MAX_NRINGS).orElse(MAX_CHANNELS));
    return Math.clamp(Math.min(Math.max(wanted, min), max), 1, MAX_CHANNELS);
  }

  /**
   * Returns the number of sockets per link that the user asked for, or else {@code defaultCount}.
   */
  public int sockets(int defaultCount) {
    Optional<Integer> threads = find(Settings.SOCKET_NTHREADS);
    Optional<Integer> socketsPerThread = find(Settings.NSOCKS_PERTHREAD);
    return threads.isEmpty() && socketsPerThread.isEmpty()
        ? defaultCount
        : Math.clamp((long) threads.orElse(1) * socketsPerThread.orElse(1), 1, MAX_CHANNELS);
  }

  /** Returns the user's home folder. */
  public Path home() {
    return home;
  }

  private static Optional<Setting<?>> named(String name) {
    for (Setting<?> setting : Settings.ALL) {
      if (setting.name().equals(name)) {
        return Optional.of(setting);
      }
    }
    return Optional.empty();
  }
}
