package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Compression;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;

/**
 * Lists the settings that decide what a schedule sends, and on which all ranks must therefore
 * agree. Ranks compare the effects of the settings, so that two spellings of the same thing do not
 * conflict.
 */
public final class SharedSettings {
  private SharedSettings() {}

  /**
   * One value on which ranks must agree.
   *
   * @param effect a text that is equal on two ranks if and only if they agree
   * @param written the user's settings that cause the effect, as {@code NAME=value}; empty if there
   *     are none
   */
  public record SharedSetting(String effect, String written) {
    /** Returns both texts as one line. */
    public String encoded() {
      return effect + "\t" + written.replaceAll("\\s", " ");
    }

    public static SharedSetting decode(String line) {
      String[] parts = line.split("\t", 2);
      return new SharedSetting(parts[0], parts.length > 1 ? parts[1] : "");
    }
  }

  /** Returns the values on which ranks of different machines must agree. */
  public static List<SharedSetting> betweenMachines(Settings settings) {
    StringBuilder algorithms = new StringBuilder();
    if (settings.isSet(Settings.ALGO)) {
      for (CallKind kind : CallKind.values()) {
        List<Algorithm> allowed = Planner.allowed(settings, kind);
        algorithms.append(allowed.equals(Algorithm.supporting(kind)) ? "" : kind + "" + allowed);
      }
    }
    List<SharedSetting> shared = new ArrayList<>(affectingPlans(settings));
    shared.add(sharedSetting(settings, algorithms, Settings.ALGO));
    shared.add(sharedSetting(settings, settings.get(Settings.COMPRESSION), Settings.COMPRESSION));
    shared.add(
        sharedSetting(settings, settings.get(Settings.DETERMINISTIC), Settings.DETERMINISTIC));
    return shared;
  }

  /** Returns the values that decide a plan, apart from the allowed algorithms. */
  public static List<SharedSetting> affectingPlans(Settings settings) {
    int maxChannels = HostPlanModel.maxChannels(settings);
    boolean compresses = settings.get(Settings.COMPRESSION) != Compression.NONE;
    // A compressed call takes twice as many channels, within the user's limit.
    List<Integer> channels =
        List.of(
            HostPlanModel.minChannels(settings),
            maxChannels,
            compresses ? settings.channels(2 * maxChannels) : maxChannels);
    String tuning = Planner.fingerprint(settings);
    return List.of(
        sharedSetting(settings, settings.find(Settings.BUFFSIZE).orElse(0), Settings.BUFFSIZE),
        sharedSetting(
            settings,
            channels,
            Settings.MIN_NCHANNELS,
            Settings.MAX_NCHANNELS,
            Settings.MIN_NRINGS,
            Settings.MAX_NRINGS,
            Settings.SOCKET_NTHREADS,
            Settings.NSOCKS_PERTHREAD),
        new SharedSetting(
            "tuning " + tuning,
            settings.isSet(Settings.TUNING_FILE)
                ? "JCCL_TUNING_FILE=<content " + tuning + ">"
                : ""));
  }

  private static SharedSetting sharedSetting(
      Settings settings, Object effect, Setting<?>... causes) {
    List<String> written = new ArrayList<>();
    for (Setting<?> cause : causes) {
      if (settings.isSet(cause)) {
        written.add(cause.name() + "=" + settings.effectiveText(cause));
      }
    }
    return new SharedSetting(causes[0].name() + " " + effect, String.join(" ", written));
  }
}
