package io.jccl.cli.page;

import java.util.Locale;
import java.util.stream.Stream;

/** HTML that grows. Whatever is filled into a template stays text. */
final class HtmlBuilder {
  private final StringBuilder html = new StringBuilder();

  /** Adds a template of ours, as for {@link String#format}. */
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
