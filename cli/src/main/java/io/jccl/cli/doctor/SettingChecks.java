package io.jccl.cli.doctor;

import static java.util.function.Predicate.not;

import io.jccl.plan.TuningFile;
import io.jccl.rdma.PortSelector;
import io.jccl.settings.Compression;
import io.jccl.settings.LogLevel;
import io.jccl.settings.RawValue;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.settings.UnsupportedSettings;
import io.jccl.topology.Topology;
import io.jccl.topology.TopologyFiles;
import io.jccl.trace.Log;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Predicate;

/**
 * Checks for settings that are invalid, have no effect, or are probably left over from debugging.
 */
final class SettingChecks {
  static final String UNSET_FIX = "unset it, unless this is intended";

  private static final String ID = "settings";
  private static final String FORCED_CHOICE_DRAWBACK =
      "excludes choices that may be faster at some sizes";

  /** A rule that warns about values of a setting that work but have a drawback. */
  private record WarningRule<T>(Setting<T> setting, Predicate<T> applies, String drawback) {
    boolean matches(Settings settings) {
      return settings.isSet(setting) && applies.test(settings.get(setting));
    }
  }

  private static final List<WarningRule<?>> WARNING_RULES =
      List.of(
          new WarningRule<>(
              Settings.SHM_DISABLE, on -> on, "makes one machine's ranks use the network"),
          new WarningRule<>(
              Settings.P2P_DISABLE, on -> on, "adds a copy between ranks of one machine"),
          new WarningRule<>(Settings.ALGO, _ -> true, FORCED_CHOICE_DRAWBACK),
          new WarningRule<>(Settings.PROTO, _ -> true, FORCED_CHOICE_DRAWBACK),
          new WarningRule<>(
              Settings.BUFFSIZE,
              bytes -> bytes < 64 << 10,
              "splits large calls into tiny segments"),
          new WarningRule<>(
              Settings.DEBUG, LogLevel.TRACE::equals, "logs every call, which slows calls down"),
          new WarningRule<>(
              Settings.COMPRESSION,
              not(Compression.NONE::equals),
              "rounds float32 to 8 bits of precision between machines"),
          new WarningRule<>(
              Settings.TIMEOUT,
              limit -> limit.compareTo(Duration.ofSeconds(10)) < 0,
              "lets a slow start or a long garbage collection fail the job"),
          new WarningRule<>(
              Settings.IB_TIMEOUT,
              power -> power > 0 && power < 14,
              "lets brief congestion fail an RDMA link"));

  /** The settings that name a file, each with the function through which a job reads that file. */
  private static final Map<Setting<?>, Function<Settings, ?>> FILE_READERS =
      Map.of(
          Settings.TOPO_FILE, Topology::detect,
          Settings.GRAPH_FILE, TopologyFiles::graphs,
          Settings.TUNING_FILE, TuningFile::of);

  /** The settings that a launcher sets. They are not worth listing in the report. */
  private static final List<Setting<?>> LAUNCHER_SETTINGS =
      List.of(Settings.RANK, Settings.SIZE, Settings.JOB, Settings.SECRET);

  private final Map<String, String> environment;
  private final Map<String, String> overrides = new HashMap<>();
  private final List<Check> checks = new ArrayList<>();
  private final Settings settings;

  /** Runs the checks. Throws if a configuration file cannot be read. */
  SettingChecks(Map<String, String> environment) {
    this.environment = environment;
    Settings userSettings = Settings.unchecked(environment, Map.of());
    listSettings(userSettings);
    userSettings.warnings().forEach(this::addWarning);
    Settings.ALL.forEach(setting -> validate(userSettings, setting));
    settings = Settings.unchecked(environment, overrides);
    WARNING_RULES.stream().filter(rule -> rule.matches(settings)).forEach(this::addRuleWarning);
    checkUnknownVariables();
    checkCudaVariables();
  }

  /** Returns the user's settings, without the invalid ones. */
  Settings settings() {
    return settings;
  }

  /** Returns overrides that clear the invalid settings, so that a rank can still start. */
  Map<String, String> overrides() {
    return overrides;
  }

  List<Check> checks() {
    return checks;
  }

  private void listSettings(Settings userSettings) {
    List<String> assignments =
        Settings.ALL.stream()
            .filter(not(LAUNCHER_SETTINGS::contains))
            .flatMap(each -> userSettings.raw(each).map(value -> describe(each, value)).stream())
            .toList();
    checks.add(
        Check.ok(
            ID,
            assignments.isEmpty() ? "all are at their defaults" : String.join(" ", assignments)));
  }

  private void validate(Settings userSettings, Setting<?> setting) {
    try {
      var _ = userSettings.find(setting);
      if (FILE_READERS.containsKey(setting) && userSettings.isSet(setting)) {
        var _ =
            Log.withWarningListener(
                this::addWarning, () -> FILE_READERS.get(setting).apply(userSettings));
      }
    } catch (IllegalArgumentException e) {
      String fix = "correct or unset " + setting.name() + "; the other checks ignore it";
      checks.add(Check.error(ID, e, fix));
      overrides.put(setting.name(), "");
    }
  }

  private void addWarning(String text) {
    checks.add(Check.warning(ID, text, "correct or unset it; a job would log the same warning"));
  }

  /** Warns about the settings that are set but that a job of this kind does not support. */
  static List<Check> unsupported(Settings settings, boolean spansMachines, boolean hasGpus) {
    List<UnsupportedSettings> kinds = new ArrayList<>(List.of(UnsupportedSettings.EVERYWHERE));
    if (hasGpus) {
      kinds.add(UnsupportedSettings.ON_GPUS);
    }
    if (spansMachines) {
      kinds.add(UnsupportedSettings.BETWEEN_MACHINES);
    }
    if (spansMachines && PortSelector.disablingSetting(settings).isEmpty()) {
      kinds.add(UnsupportedSettings.WITH_RDMA);
    }
    return kinds.stream()
        .flatMap(kind -> kind.warnings(settings).stream())
        .map(text -> Check.warning(ID, text, "unset it, if the job does not need it"))
        .toList();
  }

  private void addRuleWarning(WarningRule<?> rule) {
    String value = describe(rule.setting(), settings.raw(rule.setting()).orElseThrow());
    checks.add(Check.warning(ID, value + " " + rule.drawback(), UNSET_FIX));
  }

  /**
   * Reports the variables that have no effect. Values are not printed, because a misspelt
   * JCCL_SECRET still holds the secret.
   */
  private void checkUnknownVariables() {
    List<String> ncclVariables = new ArrayList<>();
    for (String name : settings.withoutEffect()) {
      if (name.startsWith("JCCL_")) {
        checks.add(
            Check.warning(
                ID, name + " is not a setting", "check the spelling; jccl env lists all settings"));
      } else {
        ncclVariables.add(name);
      }
    }
    if (!ncclVariables.isEmpty()) {
      checks.add(
          Check.info(ID, "set, but without effect in jccl: " + String.join(", ", ncclVariables)));
    }
  }

  private void checkCudaVariables() {
    if ("1".equals(environment.get("CUDA_LAUNCH_BLOCKING"))) {
      checks.add(
          Check.warning(
              ID,
              "CUDA_LAUNCH_BLOCKING=1 makes each launch wait for its kernel, which waits for the"
                  + " other ranks; a thread that makes calls for several ranks will hang",
              "unset it"));
    }
  }

  private static String describe(Setting<?> setting, RawValue raw) {
    String origin = raw.isFromFile() ? " (" + raw.origin() + ")" : "";
    return setting.name() + "=" + setting.redact(raw.text()) + origin;
  }
}
