package io.jccl.settings;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;

/** The values that the {@link Settings} have for one rank. */
public abstract sealed class Values permits Settings {
  /** NCCL's limit, both for channels and for the sockets of a link. */
  private static final int WIDEST = 64;

  private final SortedMap<String, Given> written;
  private final Path home;

  Values(Map<String, String> environment, Map<String, String> overrides) {
    written = Sources.gather(overrides, environment, Sources.SYSTEM_FILE);
    home = Sources.home(environment);
  }

  /** Throws unless a program may set this. NCCL's names pass even where they have no effect. */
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
      setting.get().parse(new Given(value, Given.PROGRAM));
    }
  }

  /** The value of a setting that has a fallback. */
  public <T> T get(Setting<T> setting) {
    return find(setting).orElseThrow();
  }

  /** The value of a setting, unless it has neither a value nor a fallback. */
  public <T> Optional<T> find(Setting<T> setting) {
    Given given = given(setting).orElse(new Given(setting.fallback(), Given.PROGRAM));
    return given.text().isEmpty() ? Optional.empty() : Optional.of(setting.parse(given));
  }

  /** Throws if what the user wrote for a setting is not understood. */
  public void check(Setting<?> setting) {
    if (given(setting).isPresent()) {
      find(setting);
    }
  }

  /** What the user wrote for a setting, if anything, and where. */
  public Optional<Given> given(Setting<?> setting) {
    Given given = written.get(setting.name());
    return given == null || given.text().isBlank() ? Optional.empty() : Optional.of(given);
  }

  /** What the user wrote for a setting, if anything. */
  public Optional<String> text(Setting<?> setting) {
    return given(setting).map(Given::text);
  }

  /** The {@code NCCL_} and {@code JCCL_} variables that are set but have no effect. */
  public List<String> withoutEffect() {
    List<String> names = new ArrayList<>();
    for (String name : written.keySet()) {
      if (named(name).isEmpty() && !written.get(name).text().isBlank()) {
        names.add(name);
      }
    }
    return names;
  }

  /** The number of channels nearest to {@code wanted} that the user's limits allow. */
  public int channels(int wanted) {
    int least = find(Settings.MIN_NCHANNELS).orElse(find(Settings.MIN_NRINGS).orElse(1));
    int most = find(Settings.MAX_NCHANNELS).orElse(find(Settings.MAX_NRINGS).orElse(WIDEST));
    return Math.clamp(Math.min(Math.max(wanted, least), most), 1, WIDEST);
  }

  /** The number of sockets that the user wants a link to have, or else {@code usual}. */
  public int sockets(int usual) {
    Optional<Integer> threads = find(Settings.SOCKET_NTHREADS);
    Optional<Integer> each = find(Settings.NSOCKS_PERTHREAD);
    return threads.isEmpty() && each.isEmpty()
        ? usual
        : Math.clamp((long) threads.orElse(1) * each.orElse(1), 1, WIDEST);
  }

  /** The user's home folder. */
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
