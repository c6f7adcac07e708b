package io.jccl.manual;

import static io.jccl.packaging.Shell.ROOT;
import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.stream.Stream;
import org.commonmark.node.Code;
import org.commonmark.node.FencedCodeBlock;
import org.commonmark.node.Heading;
import org.commonmark.node.Image;
import org.commonmark.node.IndentedCodeBlock;
import org.commonmark.node.Link;
import org.commonmark.node.Node;
import org.commonmark.node.Text;
import org.commonmark.parser.Parser;

/** A page of the manual, named by its path relative to the checkout. */
public record Page(String name) {
  static Stream<Page> all() throws IOException {
    try (Stream<Path> files = Files.walk(ROOT.resolve("docs"))) {
      List<String> names = files.map(file -> ROOT.relativize(file).toString()).sorted().toList();
      return Stream.concat(Stream.of("README.md"), names.stream())
          .filter(name -> name.endsWith(".md"))
          .map(Page::new);
    }
  }

  Stream<Snippet> snippets() {
    return nodes()
        .flatMap(
            node ->
                switch (node) {
                  case FencedCodeBlock block ->
                      Stream.of(new Snippet(name, block.getInfo(), block.getLiteral()));
                  case IndentedCodeBlock block ->
                      Stream.of(new Snippet(name, "", block.getLiteral()));
                  default -> Stream.empty();
                });
  }

  /**
   * Returns the links and images that should lead to a file or heading of the checkout, but do not.
   */
  public Stream<String> brokenLinks() {
    return nodes()
        .flatMap(
            node ->
                switch (node) {
                  case Link link -> Stream.of(link.getDestination());
                  case Image image -> Stream.of(image.getDestination());
                  default -> Stream.empty();
                })
        .filter(link -> !link.matches("[a-z]+:.*") && !resolves(link));
  }

  private boolean resolves(String link) {
    String[] parts = link.split("#", 2);
    Path file = parts[0].isEmpty() ? path() : path().resolveSibling(parts[0]);
    return Files.exists(file)
        && (parts.length == 1 || new Page(file.toString()).anchors().anyMatch(parts[1]::equals));
  }

  /** Returns the anchors that GitHub derives from the headings. */
  private Stream<String> anchors() {
    return nodes()
        .filter(Heading.class::isInstance)
        .map(heading -> tree(heading).map(Page::literalText).collect(joining()))
        .map(title -> title.toLowerCase(Locale.ROOT).replace(' ', '-'))
        .map(title -> title.replaceAll("(?U)[^\\w-]", ""));
  }

  private static String literalText(Node node) {
    return switch (node) {
      case Text text -> text.getLiteral();
      case Code code -> code.getLiteral();
      default -> "";
    };
  }

  private Path path() {
    return ROOT.resolve(name);
  }

  private Stream<Node> nodes() {
    try {
      return tree(Parser.builder().build().parse(Files.readString(path())));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static Stream<Node> tree(Node root) {
    Stream<Node> children = Stream.iterate(root.getFirstChild(), Objects::nonNull, Node::getNext);
    return Stream.concat(Stream.of(root), children.flatMap(Page::tree));
  }
}
