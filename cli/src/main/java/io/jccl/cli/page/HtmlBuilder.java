package io.jccl.cli.page;

import java.util.Locale;
import java.util.stream.Stream;

/** Builds HTML from templates, escaping every value that is inserted. */
final class HtmlBuilder {
  private final StringBuilder html = new StringBuilder();

  /** Appends a trusted template in the syntax of {@link String#format}, with its values escaped. */
  @SuppressWarnings("AnnotateFormatMethod")
  void add(String template, Object... values) {
    Object[] safe = Stream.of(values).map(v -> v instanceof Number ? v : escaped("" + v)).toArray();
    html.append(String.format(Locale.ROOT, template, safe));
  }

  private static String escaped(String text) {
    return text.replace("&", "&amp;")
        .replace("<", "&lt;")
        .replace(">", "&gt;")
        .replace("\"", "&quot;");
  }

  @Override
  public String toString() {
    return html.toString();
  }
}
