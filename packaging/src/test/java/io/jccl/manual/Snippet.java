package io.jccl.manual;

import java.io.IOException;
import java.util.stream.Stream;

/** A block of code on a page of the manual. */
public record Snippet(String page, String language, String text) {
  static Stream<Snippet> all() throws IOException {
    return Page.all().flatMap(Page::snippets);
  }

  /** Returns the text of a page's first snippet in a language. */
  public static String first(String page, String language) {
    return new Page(page)
        .snippets()
        .filter(snippet -> snippet.language.equals(language))
        .findFirst()
        .orElseThrow(() -> new AssertionError(page + " has no snippet in " + language))
        .text;
  }

  /** Returns a page's first command that begins with {@code prefix}. */
  public static String line(String page, String prefix) {
    return new Page(page)
        .snippets()
        .flatMap(Snippet::lines)
        .filter(line -> line.startsWith(prefix))
        .findFirst()
        .orElseThrow(() -> new AssertionError(page + " has no command " + prefix));
  }

  /** Returns the lines, with backslash continuations joined. */
  Stream<String> lines() {
    return text.replace("\\\n", " ").lines();
  }

  @Override
  public String toString() {
    return page + ": " + text.lines().findFirst().orElse("");
  }
}
