package io.jccl.cli.explain;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.Printable;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Streams the user's files and directories to the readers, a line at a time. */
public final class InputFiles {
  public static final Path STANDARD_INPUT = Path.of("-");

  /**
   * Directories are searched two levels deep, because each communicator's flight records have their
   * own directory.
   */
  private static final int DEPTH = 2;

  private static final int MOST_NAMED = 5;
  private static final int LONGEST_QUOTE = 40;

  private final List<InputReader> readers;
  private final List<String> strangers = new ArrayList<>();
  private boolean isUnderstood;
  private @Nullable String beginning;

  private InputFiles(List<InputReader> readers) {
    this.readers = readers;
  }

  /** Reads and explains the files. Throws if a file cannot be read, or if no run is found. */
  public static Explanation explain(List<Path> paths, List<InputReader> readers) {
    InputFiles input = new InputFiles(readers);
    List<Path> files = paths.stream().flatMap(path -> filesAt(path).stream()).toList();
    if (files.isEmpty()) {
      throw refusal("there are no files in " + paths.getFirst() + "; " + input.expectation());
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
    isUnderstood = false;
    beginning = null;
    try (InputStream in =
        file.equals(STANDARD_INPUT) ? System.in : new FileInputStream(file.toFile())) {
      LineSplitter.read(name, new InputStreamReader(in, UTF_8), this::show);
    } catch (IOException e) {
      throw refusal("cannot read " + e.getMessage());
    }
    readers.forEach(InputReader::endFile);
    if (!isUnderstood) {
      strangers.add(name + " (" + (beginning == null ? "it is empty" : beginning) + ")");
    }
  }

  private void show(Line line) {
    if (beginning == null) {
      beginning =
          line.text().indexOf(0) >= 0
              ? "it is binary, compressed or UTF-16"
              : "line " + line.line() + ": " + line.quoted(LONGEST_QUOTE).text();
    }
    for (InputReader reader : readers) {
      isUnderstood |= reader.read(line);
    }
  }

  private Explanation explanation() {
    Explanation all =
        readers.stream().map(InputReader::explain).reduce(Explanation::and).orElseThrow();
    if (!strangers.isEmpty()) {
      String names = strangers.stream().limit(MOST_NAMED).collect(joining(", "));
      String rest = strangers.size() > MOST_NAMED ? " and more" : "";
      String text = "nothing was recognized in " + names + rest + "; " + expectation();
      all = all.and(new Explanation(List.of(), List.of(Finding.warning("unknown-input", text))));
    }
    if (all.runs().isEmpty()) {
      throw refusal(all.findings().getFirst().text());
    }
    return all;
  }

  private String expectation() {
    return "expected "
        + readers.stream().map(InputReader::kind).collect(joining(", or "))
        + ", in UTF-8";
  }

  private static IllegalArgumentException refusal(String text) {
    return new IllegalArgumentException(Printable.of(text));
  }
}
