package io.jccl.settings;

/** One row of the table in {@link Settings}, whose values are of type {@code T}. */
public final class Setting<T> {
  private final String name;
  private final String fallback;
  private final ValueSyntax syntax;
  private final String meaning;

  Setting(String name, String fallback, ValueSyntax syntax, String meaning) {
    this.name = name;
    this.fallback = fallback;
    this.syntax = syntax;
    this.meaning = meaning;
  }

  /** The environment variable. */
  public String name() {
    return name;
  }

  /** The text that stands in when it is unset or empty; empty for "no value". */
  public String fallback() {
    return fallback;
  }

  /** What a value looks like. */
  public String syntax() {
    return syntax.description;
  }

  /** A sentence for {@code jccl env} and the manual. */
  public String meaning() {
    return meaning;
  }

  /** A value as it may be printed. */
  public String shown(String text) {
    return this == Settings.SECRET && !text.isEmpty() ? "<secret>" : text;
  }

  ValueSyntax form() {
    return syntax;
  }

  /** Understands a value, or throws an error that names the setting and what it takes. */
  T parse(RawValue raw) {
    try {
      return cast(syntax.parse(raw.text().strip()));
    } catch (IllegalArgumentException e) {
      String reason = e instanceof SettingSyntaxException ? " (" + e.getMessage() + ")" : "";
      throw new IllegalArgumentException(
          "%s=%s%s is not understood%s; expected %s"
              .formatted(name, shown(raw.text()), raw.place(), reason, syntax()));
    }
  }

  @SuppressWarnings("unchecked") // SettingsTest holds each row's syntax to its type.
  T cast(Object value) {
    return (T) value;
  }
}
