package io.jccl.cli.explain;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.Printable;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** Shows the user's files and folders to the readers. */
public final class Input {
  private static final Path STANDARD_INPUT = Path.of("-");

  /** Of all files together: the flight records of some 8,000 ranks. */
  private static final int MOST_BYTES = 128 << 20;

  /** Flight records lie in a folder for each communicator. */
  private static final int DEPTH = 2;

  private static final int MOST_NAMED = 5;

  private final List<Reader> readers;
  private final List<String> strangers = new ArrayList<>();
  private int bytesLeft = MOST_BYTES;

  private Input(List<Reader> readers) {
    this.readers = readers;
  }

  /** What the files show. Throws if one cannot be read, or if they show nothing at all. */
  public static Explanation explain(List<Path> paths, List<Reader> readers) {
    Input input = new Input(readers);
    List<Path> files = paths.stream().flatMap(path -> filesAt(path).stream()).toList();
    if (files.isEmpty()) {
      throw refusal("there are no files in " + paths.getFirst() + "; " + input.expectation());
    }
    if (files.stream().mapToLong(file -> file.toFile().length()).sum() > MOST_BYTES) {
      throw tooLarge();
    }
    files.forEach(input::read);
    return input.explanation();
  }

  private static List<Path> filesAt(Path path) {
    if (!Files.isDirectory(path)) {
      return List.of(path);
    }
    try (Stream<Path> all = Files.walk(path, DEPTH, FileVisitOption.FOLLOW_LINKS)) {
      return all.filter(Files::isRegularFile).sorted().toList();
    } catch (IOException | UncheckedIOException e) {
      throw refusal("cannot list " + path + " (" + e.getMessage() + ")");
    }
  }

  private void read(Path file) {
    String name = file.equals(STANDARD_INPUT) ? "standard input" : file.toString();
    String text = text(file);
    boolean understood = false;
    for (Reader reader : readers) {
      understood |= reader.read(name, text);
    }
    if (!understood) {
      strangers.add(name);
    }
  }

  private String text(Path file) {
    try (InputStream in =
        file.equals(STANDARD_INPUT) ? System.in : new FileInputStream(file.toFile())) {
      byte[] bytes = in.readNBytes(bytesLeft + 1); // a pipe tells no length beforehand
      bytesLeft -= bytes.length;
      if (bytesLeft < 0) {
        throw tooLarge();
      }
      return new String(bytes, UTF_8);
    } catch (IOException e) {
      throw refusal("cannot read " + e.getMessage());
    }
  }

  private Explanation explanation() {
    Explanation all = readers.stream().map(Reader::explain).reduce(Explanation::and).orElseThrow();
    if (!strangers.isEmpty()) {
      String names = strangers.stream().limit(MOST_NAMED).collect(joining(", "));
      String rest = strangers.size() > MOST_NAMED ? " and more" : "";
      String text = "nothing is understood in " + names + rest + "; " + expectation();
      all = all.and(new Explanation(List.of(), List.of(Finding.warning("unknown-input", text))));
    }
    if (all.runs().isEmpty()) {
      throw refusal(all.findings().getFirst().text());
    }
    return all;
  }

  private String expectation() {
    return "expected " + readers.stream().map(Reader::kind).collect(joining(" or ")) + ", in UTF-8";
  }

  private static IllegalArgumentException tooLarge() {
    return refusal("the input is over " + (MOST_BYTES >> 20) + " MB; give fewer or smaller files");
  }

  private static IllegalArgumentException refusal(String text) {
    return new IllegalArgumentException(Printable.of(text));
  }
}
