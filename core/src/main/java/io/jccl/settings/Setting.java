package io.jccl.settings;

import java.util.function.Function;

/**
 * One row of the table in {@link Settings}.
 *
 * @param name the environment variable
 * @param fallback the text that stands in when it is unset or empty; empty for "no value"
 * @param syntax what a value looks like, to follow the word "expected"
 * @param meaning one sentence for {@code jccl env} and the manual
 * @param parser throws {@link IllegalArgumentException} for text that it cannot understand
 * @param secret whether the value must never be shown
 */
public record Setting<T>(
    String name,
    String fallback,
    String syntax,
    String meaning,
    Function<String, T> parser,
    boolean secret) {

  Setting(String name, String fallback, String syntax, String meaning, Function<String, T> parser) {
    this(name, fallback, syntax, meaning, parser, false);
  }

  /** Understands a value, or throws an error that names the setting and what it takes. */
  public T parse(String text) {
    try {
      return parser.apply(text.strip());
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          name + "=" + shown(text) + " is not understood; expected " + syntax, e);
    }
  }

  /** A value as it may be printed. */
  public String shown(String text) {
    return secret && !text.isEmpty() ? "<secret>" : text;
  }
}
