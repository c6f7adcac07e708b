package io.jccl.trace;

import io.jccl.os.Host;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.settings.Settings.Level;
import io.jccl.settings.Version;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;

/** The log that {@code NCCL_DEBUG} turns on, in NCCL's line format so that the usual greps work. */
public final class Log {
  private static final AtomicBoolean VERSION_PRINTED = new AtomicBoolean();
  private static final Set<String> ADVICE_GIVEN = ConcurrentHashMap.newKeySet();

  private final Level level;
  private final int device;

  /** A log for one rank; {@code device} is its GPU's ordinal, or -1. */
  public Log(Settings settings, int device) {
    this.level = settings.get(Settings.DEBUG);
    this.device = device;
    if (shows(Level.VERSION) && !VERSION_PRINTED.getAndSet(true)) {
      System.out.println("jccl version " + Version.TEXT);
    }
  }

  /** Tells the user, once and whatever the level, of something that only they can put right. */
  public static void advise(String text) {
    if (ADVICE_GIVEN.add(text)) {
      System.err.println("jccl: warning: " + text);
    }
  }

  /** Logs the settings that the user gave, and warns of those that are ours but misspelt. */
  public void settings(Settings settings) {
    for (Setting<?> setting : Settings.ALL) {
      settings
          .text(setting)
          .ifPresent(text -> info(setting.name() + " set to " + setting.shown(text)));
    }
    for (String name : settings.withoutEffect()) {
      if (name.startsWith("JCCL_")) {
        advise(name + " is not a setting, and has no effect; jccl env lists them all");
      } else {
        info(name + " is set, but has no effect in jccl");
      }
    }
  }

  public void warn(String text) {
    print(Level.WARN, text);
  }

  public void info(String text) {
    print(Level.INFO, text);
  }

  /** Whether each call is logged. Ask first: building the text allocates. */
  public boolean tracesCalls() {
    return level == Level.TRACE;
  }

  private boolean shows(Level wanted) {
    return level.compareTo(wanted) >= 0;
  }

  private void print(Level wanted, String text) {
    if (shows(wanted)) {
      String origin = Host.name() + ":" + Host.PID + ":" + Thread.currentThread().threadId();
      System.out.println(origin + " [" + device + "] NCCL " + wanted + " " + text);
    }
  }
}
