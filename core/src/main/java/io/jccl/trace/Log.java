package io.jccl.trace;

import io.jccl.os.HostInfo;
import io.jccl.settings.Given;
import io.jccl.settings.Level;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.settings.Subsystem;
import io.jccl.settings.Unsupported;
import io.jccl.settings.Version;
import java.util.EnumSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The log that {@code NCCL_DEBUG} turns on, in NCCL's line format so that the usual greps work. */
public final class Log {
  private static final AtomicBoolean VERSION_PRINTED = new AtomicBoolean();
  private static final Set<String> ADVICE_GIVEN = ConcurrentHashMap.newKeySet();
  private static final Set<Consumer<String>> LISTENERS = ConcurrentHashMap.newKeySet();

  private final Level level;
  private final EnumSet<Subsystem> subsystems = EnumSet.noneOf(Subsystem.class);
  private final @Nullable LogFile file;
  private final int device;

  /** A log for one rank; {@code device} is its GPU's ordinal, or -1. */
  public Log(Settings settings, int device) {
    this.level = settings.get(Settings.DEBUG);
    this.device = device;
    file =
        shows(Level.WARN)
            ? settings.find(Settings.DEBUG_FILE).flatMap(LogFile::open).orElse(null)
            : null;
    if (shows(Level.INFO)) {
      subsystems.addAll(settings.get(Settings.DEBUG_SUBSYS));
    }
    if (shows(Level.TRACE)) {
      subsystems.add(Subsystem.COLL);
    }
    if (shows(Level.VERSION) && !VERSION_PRINTED.getAndSet(true)) {
      println("jccl version " + Version.TEXT);
    }
  }

  /** Tells the user, once and whatever the level, of something that only they can put right. */
  public static void advise(String text) {
    if (ADVICE_GIVEN.add(text)) {
      alert(text);
    }
  }

  /** Warns, once, of each of these settings that the user has set and jccl cannot honour. */
  public static void advise(Unsupported kind, Settings settings) {
    for (String warning : kind.warnings(settings)) {
      advise(warning);
    }
  }

  /** Tells the user, whatever the level, of trouble that is building up. */
  public static void alert(String text) {
    System.err.println("jccl: warning: " + text);
    LISTENERS.forEach(listener -> listener.accept(text));
  }

  /** Runs an action, and meanwhile tells a listener of what any thread warns the user of. */
  public static <T> T overhear(Consumer<String> listener, Supplier<T> action) {
    LISTENERS.add(listener);
    try {
      return action.get();
    } finally {
      LISTENERS.remove(listener);
    }
  }

  /** Logs the settings that the user gave, and warns of those that are ours but misspelt. */
  public void settings(Settings settings) {
    if (logs(Subsystem.ENV)) {
      for (Setting<?> setting : Settings.ALL) {
        settings
            .given(setting)
            .ifPresent(given -> info(Subsystem.ENV, describe(settings, setting, given)));
      }
    }
    advise(Unsupported.EVERYWHERE, settings);
    for (String name : settings.withoutEffect()) {
      if (name.startsWith("JCCL_")) {
        advise(name + " is not a setting, and has no effect; jccl env lists them all");
      } else {
        info(Subsystem.ENV, name + " is set, but has no effect in jccl");
      }
    }
  }

  /** NCCL says "environment" of its files too, and that is what people search for. */
  private static String describe(Settings settings, Setting<?> setting, Given given) {
    String origin = given.isFromFile() ? Given.ENVIRONMENT : given.origin();
    String place = given.isFromFile() ? " (" + given.origin() + ")" : "";
    String used = settings.used(setting).isEmpty() ? "the default" : settings.used(setting);
    return "%s set by %s to %s%s%s"
        .formatted(
            setting.name(),
            origin,
            setting.shown(given.text()),
            place,
            settings.isReplaced(setting) ? "; using " + used : "");
  }

  public void warn(String text) {
    if (shows(Level.WARN)) {
      print(Level.WARN, text);
    }
  }

  /** Logs a line about set-up. */
  public void info(String text) {
    info(Subsystem.INIT, text);
  }

  /** Logs a line about set-up that also belongs to another topic. */
  public void setUp(Subsystem topic, String text) {
    info(logs(topic) ? topic : Subsystem.INIT, text);
  }

  public void info(Subsystem subsystem, String text) {
    if (logs(subsystem)) {
      print(Level.INFO, text);
    }
  }

  public boolean logsAnything() {
    return !subsystems.isEmpty();
  }

  /** Whether a topic is logged. On a hot path, ask first: building the text allocates. */
  public boolean logs(Subsystem subsystem) {
    return subsystems.contains(subsystem);
  }

  private boolean shows(Level wanted) {
    return level.compareTo(wanted) >= 0;
  }

  private void print(Level tag, String text) {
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
