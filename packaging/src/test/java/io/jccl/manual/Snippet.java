package io.jccl.manual;

import static io.jccl.packaging.Shell.ROOT;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.commonmark.node.AbstractVisitor;
import org.commonmark.node.FencedCodeBlock;
import org.commonmark.node.IndentedCodeBlock;
import org.commonmark.parser.Parser;

/** A block of code on a page of the manual, which is named by its path from the checkout. */
public record Snippet(String page, String language, String text) {
  static Stream<Snippet> all() throws IOException {
    try (Stream<Path> files = Files.walk(ROOT.resolve("docs"))) {
      List<String> pages = files.map(file -> ROOT.relativize(file).toString()).sorted().toList();
      return Stream.concat(Stream.of("README.md"), pages.stream())
          .filter(page -> page.endsWith(".md"))
          .flatMap(Snippet::on);
    }
  }

  /** The text of a page's first snippet in a language. */
  public static String first(String page, String language) {
    return on(page)
        .filter(snippet -> snippet.language.equals(language))
        .findFirst()
        .orElseThrow(() -> new AssertionError(page + " has no snippet in " + language))
        .text;
  }

  /** A page's first command that starts in this way. */
  public static String line(String page, String start) {
    return on(page)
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

  private static Stream<Snippet> on(String page) {
    List<Snippet> snippets = new ArrayList<>();
    AbstractVisitor collector =
        new AbstractVisitor() {
          @Override
          public void visit(FencedCodeBlock block) {
            snippets.add(new Snippet(page, block.getInfo(), block.getLiteral()));
          }

          @Override
          public void visit(IndentedCodeBlock block) {
            snippets.add(new Snippet(page, "", block.getLiteral()));
          }
        };
    try {
      Parser.builder().build().parse(Files.readString(ROOT.resolve(page))).accept(collector);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return snippets.stream();
  }
}
