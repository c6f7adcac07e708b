package io.jccl.trace;

import io.jccl.os.HostInfo;
import io.jccl.settings.LogLevel;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.RawValue;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.settings.UnsupportedSettings;
import io.jccl.settings.Version;
import java.util.EnumSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Writes the log that {@code NCCL_DEBUG} turns on. It uses NCCL's line format, so that the usual
 * greps work.
 */
public final class Log {
  private static final AtomicBoolean VERSION_PRINTED = new AtomicBoolean();
  private static final Set<String> WARNINGS_PRINTED = ConcurrentHashMap.newKeySet();
  private static final Set<Consumer<String>> LISTENERS = ConcurrentHashMap.newKeySet();

  private final LogLevel level;
  private final EnumSet<LogSubsystem> subsystems = EnumSet.noneOf(LogSubsystem.class);
  private final @Nullable LogFile file;
  private final int device;

  /** Creates a log for one rank. {@code device} is its GPU's ordinal, or -1. */
  public Log(Settings settings, int device) {
    this.level = settings.get(Settings.DEBUG);
    this.device = device;
    file =
        isLevelEnabled(LogLevel.WARN)
            ? settings.find(Settings.DEBUG_FILE).flatMap(LogFile::open).orElse(null)
            : null;
    if (isLevelEnabled(LogLevel.INFO)) {
      subsystems.addAll(settings.get(Settings.DEBUG_SUBSYS));
    }
    if (isLevelEnabled(LogLevel.TRACE)) {
      subsystems.add(LogSubsystem.COLL);
    }
    if (isLevelEnabled(LogLevel.VERSION) && !VERSION_PRINTED.getAndSet(true)) {
      println("jccl version " + Version.TEXT);
    }
  }

  /** Warns of something that only the user can fix, once per process and whatever the log level. */
  public static void warnUserOnce(String text) {
    if (WARNINGS_PRINTED.add(text)) {
      warnUser(text);
    }
  }

  /** Warns once of each unsupported setting of this kind that the user has set. */
  public static void warnUserOnce(UnsupportedSettings kind, Settings settings) {
    for (String warning : kind.warnings(settings)) {
      warnUserOnce(warning);
    }
  }

  /** Prints a warning on standard error, whatever the log level, and passes it to the listeners. */
  public static void warnUser(String text) {
    System.err.println("jccl: warning: " + text);
    LISTENERS.forEach(listener -> listener.accept(text));
  }

  /**
   * Runs an action. While it runs, the listener gets the warnings that any thread prints for the
   * user.
   */
  public static <T> T withWarningListener(Consumer<String> listener, Supplier<T> action) {
    LISTENERS.add(listener);
    try {
      return action.get();
    } finally {
      LISTENERS.remove(listener);
    }
  }

  /** Logs the settings that the user gave, and warns of unknown {@code JCCL_} names. */
  public void logSettings(Settings settings) {
    if (isEnabled(LogSubsystem.ENV)) {
      for (Setting<?> setting : Settings.ALL) {
        settings
            .raw(setting)
            .ifPresent(raw -> info(LogSubsystem.ENV, describe(settings, setting, raw)));
      }
    }
    warnUserOnce(UnsupportedSettings.EVERYWHERE, settings);
    for (String name : settings.withoutEffect()) {
      if (name.startsWith("JCCL_")) {
        warnUserOnce(name + " is not a setting, and has no effect; jccl env lists them all");
      } else {
        info(LogSubsystem.ENV, name + " is set, but has no effect in jccl");
      }
    }
  }

  /**
   * NCCL says "set by environment" for values from its files too, and users search for that phrase.
   */
  private static String describe(Settings settings, Setting<?> setting, RawValue raw) {
    String origin = raw.isFromFile() ? RawValue.ENVIRONMENT : raw.origin();
    String location = raw.isFromFile() ? " (" + raw.origin() + ")" : "";
    String used =
        settings.effectiveText(setting).isEmpty() ? "the default" : settings.effectiveText(setting);
    return "%s set by %s to %s%s%s"
        .formatted(
            setting.name(),
            origin,
            setting.redact(raw.text()),
            location,
            settings.isReplaced(setting) ? "; using " + used : "");
  }

  public void warn(String text) {
    if (isLevelEnabled(LogLevel.WARN)) {
      print(LogLevel.WARN, text);
    }
  }

  /** Logs a line about initialization. */
  public void info(String text) {
    info(LogSubsystem.INIT, text);
  }

  /**
   * Logs a line about initialization, which is shown if either {@code INIT} or the given subsystem
   * is enabled.
   */
  public void initInfo(LogSubsystem subsystem, String text) {
    info(isEnabled(subsystem) ? subsystem : LogSubsystem.INIT, text);
  }

  public void info(LogSubsystem subsystem, String text) {
    if (isEnabled(subsystem)) {
      print(LogLevel.INFO, text);
    }
  }

  public boolean isAnyEnabled() {
    return !subsystems.isEmpty();
  }

  /**
   * Whether a subsystem is logged. On a hot path, check this first, because building the text
   * allocates.
   */
  public boolean isEnabled(LogSubsystem subsystem) {
    return subsystems.contains(subsystem);
  }

  private boolean isLevelEnabled(LogLevel wanted) {
    return level.compareTo(wanted) >= 0;
  }

  private void print(LogLevel tag, String text) {
    String origin = HostInfo.name() + ":" + HostInfo.PID + ":" + Thread.currentThread().threadId();
    println(origin + " [" + device + "] NCCL " + tag + " " + text);
  }

  private void println(String line) {
    if (file == null) {
      System.out.println(line);
    } else {
      file.println(line);
    }
  }
}
