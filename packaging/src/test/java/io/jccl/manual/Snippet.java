package io.jccl.manual;

import java.io.IOException;
import java.util.stream.Stream;

/** A block of code on a page of the manual. */
public record Snippet(String page, String language, String text) {
  static Stream<Snippet> all() throws IOException {
    return Page.all().flatMap(Page::snippets);
  }

  /** The text of a page's first snippet in a language. */
  public static String first(String page, String language) {
    return new Page(page)
        .snippets()
        .filter(snippet -> snippet.language.equals(language))
        .findFirst()
        .orElseThrow(() -> new AssertionError(page + " has no snippet in " + language))
        .text;
  }

  /** A page's first command that starts in this way. */
  public static String line(String page, String start) {
    return new Page(page)
        .snippets()
        .flatMap(Snippet::lines)
        .filter(line -> line.startsWith(start))
        .findFirst()
        .orElseThrow(() -> new AssertionError(page + " has no command " + start));
  }

  /** With those that a backslash continues joined. */
  Stream<String> lines() {
    return text.replace("\\\n", " ").lines();
  }

  @Override
  public String toString() {
    return page + ": " + text.lines().findFirst().orElse("");
  }
}
