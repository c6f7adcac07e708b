package io.jccl.cli;

import io.jccl.cli.json.Json;
import io.jccl.settings.Given;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;

/** {@code jccl env}. */
@Command(
    name = "env",
    description = "List the settings: value, origin and meaning.",
    footerHeading = "%nExamples:%n",
    footer = {"  jccl env", "  JCCL_TIMEOUT=30 jccl env --json"})
final class EnvCommand implements Callable<Integer> {
  @Option(names = "--json", description = "Print JSON.")
  boolean json;

  /** The components of both records are JSON keys. */
  private record Listing(List<Entry> settings, List<String> withoutEffect) {}

  private record Entry(
      String name,
      @Nullable String value,
      String origin,
      String syntax,
      String meaning,
      @Nullable String error) {}

  @Override
  public Integer call() {
    Settings settings = Settings.unchecked(System.getenv(), Map.of());
    List<Entry> entries = Settings.ALL.stream().map(setting -> entry(settings, setting)).toList();
    Listing listing = new Listing(entries, settings.withoutEffect());
    if (json) {
      System.out.println(Json.text(listing));
    } else {
      print(listing);
    }
    List<String> errors = entries.stream().map(Entry::error).filter(Objects::nonNull).toList();
    errors.forEach(error -> System.err.println("jccl env: " + error));
    return errors.isEmpty() ? ExitCode.OK : ExitCode.USAGE;
  }

  private static Entry entry(Settings settings, Setting<?> setting) {
    Optional<Given> given = settings.given(setting);
    String value = setting.shown(given.map(Given::text).orElse(setting.fallback()));
    return new Entry(
        setting.name(),
        value.isEmpty() ? null : value,
        given.map(Given::origin).orElse("default"),
        setting.syntax(),
        setting.meaning(),
        error(settings, setting));
  }

  private static @Nullable String error(Settings settings, Setting<?> setting) {
    try {
      settings.check(setting);
      return null;
    } catch (IllegalArgumentException e) {
      return e.getMessage();
    }
  }

  private static void print(Listing listing) {
    for (Entry entry : listing.settings()) {
      String value = entry.value() == null ? " is not set" : "=" + entry.value();
      String remark = entry.error() == null ? "" : ", not understood";
      System.out.printf("%s%s (%s%s)%n", entry.name(), value, entry.origin(), remark);
      System.out.printf("    %s%n    Takes %s.%n", entry.meaning(), entry.syntax());
    }
    if (!listing.withoutEffect().isEmpty()) {
      // Names only: a misspelt JCCL_SECRET still holds the secret.
      System.out.println("\nSet, but without effect in jccl:");
      listing.withoutEffect().forEach(name -> System.out.println("    " + name));
    }
  }
}
