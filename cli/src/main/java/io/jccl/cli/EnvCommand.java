package io.jccl.cli;

import io.jccl.cli.json.Json;
import io.jccl.settings.RawValue;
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

/** Implements {@code jccl env}, which lists the settings and reports invalid values. */
@Command(
    name = "env",
    description = "List each setting with its value, its source and its meaning.",
    footerHeading = "%nExamples:%n",
    footer = {"  jccl env", "  JCCL_TIMEOUT=30 jccl env --json"})
final class EnvCommand implements Callable<Integer> {
  @Option(names = "--json", description = "Print the list as JSON.")
  boolean json;

  /** The whole output. The components of this record and of its entries are JSON keys. */
  private record Listing(
      List<SettingEntry> settings, List<String> withoutEffect, List<String> warnings) {}

  private record SettingEntry(
      String name,
      @Nullable String value,
      @Nullable String used,
      String origin,
      String syntax,
      String meaning,
      @Nullable String error) {}

  @Override
  public Integer call() {
    Settings settings = Settings.unchecked(System.getenv(), Map.of());
    List<SettingEntry> entries =
        Settings.ALL.stream().map(setting -> entry(settings, setting)).toList();
    Listing listing = new Listing(entries, settings.withoutEffect(), settings.warnings());
    if (json) {
      System.out.println(Json.text(listing));
    } else {
      print(listing);
    }
    listing.warnings().forEach(warning -> System.err.println("jccl env: warning: " + warning));
    List<String> errors =
        entries.stream().map(SettingEntry::error).filter(Objects::nonNull).toList();
    errors.forEach(error -> System.err.println("jccl env: " + error));
    return errors.isEmpty() ? ExitCode.OK : ExitCode.USAGE;
  }

  private static SettingEntry entry(Settings settings, Setting<?> setting) {
    Optional<RawValue> raw = settings.raw(setting);
    String value = setting.redact(raw.map(RawValue::text).orElse(setting.defaultText()));
    String error = error(settings, setting);
    String used = settings.isReplaced(setting) ? settings.effectiveText(setting) : value;
    return new SettingEntry(
        setting.name(),
        value.isEmpty() ? null : value,
        used.isEmpty() || error != null ? null : used,
        raw.map(RawValue::origin).orElse("default"),
        setting.syntax(),
        setting.description(),
        error);
  }

  private static @Nullable String error(Settings settings, Setting<?> setting) {
    try {
      var _ = settings.find(setting);
      return null;
    } catch (IllegalArgumentException e) {
      return e.getMessage();
    }
  }

  private static String problemSuffix(SettingEntry entry) {
    if (entry.error() != null) {
      return ", not understood";
    }
    return Objects.equals(entry.value(), entry.used())
        ? ""
        : ", not understood; using " + Objects.requireNonNullElse(entry.used(), "the default");
  }

  private static void print(Listing listing) {
    for (SettingEntry entry : listing.settings()) {
      String value = entry.value() == null ? " is not set" : "=" + entry.value();
      System.out.printf("%s%s (%s%s)%n", entry.name(), value, entry.origin(), problemSuffix(entry));
      System.out.printf("    %s%n    Takes %s.%n", entry.meaning(), entry.syntax());
    }
    if (!listing.withoutEffect().isEmpty()) {
      // Values are not printed, because a misspelt JCCL_SECRET still holds the secret.
      System.out.println("\nSet, but without effect in jccl:");
      listing.withoutEffect().forEach(name -> System.out.println("    " + name));
    }
  }
}
