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
  public record Term(String effect, String written) {
    /** Returns both texts as one line. */
    public String encoded() {
      return effect + "\t" + written.replaceAll("\\s", " ");
    }

    public static Term decode(String line) {
      String[] parts = line.split("\t", 2);
      return new Term(parts[0], parts.length > 1 ? parts[1] : "");
    }
  }

  /** Returns the values on which ranks of different machines must agree. */
  public static List<Term> betweenMachines(Settings settings) {
    StringBuilder algorithms = new StringBuilder();
    if (settings.isSet(Settings.ALGO)) {
      for (CallKind kind : CallKind.values()) {
        List<Algorithm> allowed = Planner.allowed(settings, kind);
        algorithms.append(allowed.equals(Algorithm.serving(kind)) ? "" : kind + "" + allowed);
      }
    }
    List<Term> terms = new ArrayList<>(ofPlans(settings));
    terms.add(term(settings, algorithms, Settings.ALGO));
    terms.add(term(settings, settings.get(Settings.COMPRESSION), Settings.COMPRESSION));
    terms.add(term(settings, settings.get(Settings.DETERMINISTIC), Settings.DETERMINISTIC));
    return terms;
  }

  /** Returns the values that decide a plan, apart from the allowed algorithms. */
  public static List<Term> ofPlans(Settings settings) {
    int usual = Planner.mostChannels(settings);
    boolean compresses = settings.get(Settings.COMPRESSION) != Compression.NONE;
    // A compressed call takes twice as many channels, within the user's limit.
    List<Integer> channels =
        List.of(
            Planner.fewestChannels(settings),
            usual,
            compresses ? settings.channels(2 * usual) : usual);
    String tuning = Planner.fingerprint(settings);
    return List.of(
        term(settings, settings.find(Settings.BUFFSIZE).orElse(0), Settings.BUFFSIZE),
        term(
            settings,
            channels,
            Settings.MIN_NCHANNELS,
            Settings.MAX_NCHANNELS,
            Settings.MIN_NRINGS,
            Settings.MAX_NRINGS,
            Settings.SOCKET_NTHREADS,
            Settings.NSOCKS_PERTHREAD),
        new Term(
            "tuning " + tuning,
            settings.isSet(Settings.TUNING_FILE)
                ? "JCCL_TUNING_FILE=<content " + tuning + ">"
                : ""));
  }

  private static Term term(Settings settings, Object effect, Setting<?>... causes) {
    List<String> written = new ArrayList<>();
    for (Setting<?> cause : causes) {
      if (settings.isSet(cause)) {
        written.add(cause.name() + "=" + settings.used(cause));
      }
    }
    return new Term(causes[0].name() + " " + effect, String.join(" ", written));
  }
}
