package io.jccl.settings;

/** Defines one of the {@link Settings}, whose values have the type {@code T}. */
public final class Setting<T> {
  private final String name;
  private final String defaultText;
  private final ValueSyntax syntax;
  private final String description;

  Setting(String name, String defaultText, ValueSyntax syntax, String description) {
    this.name = name;
    this.defaultText = defaultText;
    this.syntax = syntax;
    this.description = description;
  }

  /** Returns the name of the environment variable. */
  public String name() {
    return name;
  }

  /**
   * Returns the default, which is used when the setting is unset or empty. It is empty if there is
   * no default.
   */
  public String defaultText() {
    return defaultText;
  }

  /** Returns a description of the valid values. */
  public String syntax() {
    return syntax.description;
  }

  /** Returns the description for {@code jccl env} and the manual. */
  public String description() {
    return description;
  }

  /** Returns a value as it may be printed, which hides the secret. */
  public String redact(String text) {
    return this == Settings.SECRET && !text.isEmpty() ? "<secret>" : text;
  }

  ValueSyntax valueSyntax() {
    return syntax;
  }

  /** Parses a value, or throws an error that names the setting and its valid values. */
  T parse(RawValue raw) {
    try {
      return cast(syntax.parse(raw.text().strip()));
    } catch (IllegalArgumentException e) {
      String reason = e instanceof SettingSyntaxException ? " (" + e.getMessage() + ")" : "";
      throw new IllegalArgumentException(
          "%s=%s%s is not understood%s; expected %s"
              .formatted(name, redact(raw.text()), raw.locationSuffix(), reason, syntax()));
    }
  }

  @SuppressWarnings("unchecked") // SettingsTest checks each setting's syntax against its type.
  T cast(Object value) {
    return (T) value;
  }
}
