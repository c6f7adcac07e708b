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
  private static final int MAX_DEPTH = 2;

  private static final int MAX_NAMED_FILES = 5;
  private static final int MAX_QUOTE_LENGTH = 40;

  private final List<InputReader> readers;
  private final List<String> unrecognizedFiles = new ArrayList<>();
  private boolean isRecognized;
  private @Nullable String firstLineSummary;

  private InputFiles(List<InputReader> readers) {
    this.readers = readers;
  }

  /** Reads and explains the files. Throws if a file cannot be read, or if no run is found. */
  public static Explanation explain(List<Path> paths, List<InputReader> readers) {
    InputFiles input = new InputFiles(readers);
    List<Path> files = paths.stream().flatMap(path -> filesAt(path).stream()).toList();
    if (files.isEmpty()) {
      throw inputError(
          "there are no files in " + paths.getFirst() + "; " + input.expectedFormats());
    }
    files.forEach(input::read);
    return input.explanation();
  }

  private static List<Path> filesAt(Path path) {
    if (!Files.isDirectory(path)) {
      return List.of(path);
    }
    try (Stream<Path> all = Files.walk(path, MAX_DEPTH, FileVisitOption.FOLLOW_LINKS)) {
      return all.filter(Files::isRegularFile).sorted().toList();
    } catch (IOException | UncheckedIOException e) {
      throw inputError("cannot list " + path + " (" + e.getMessage() + ")");
    }
  }

  private void read(Path file) {
    String name = file.equals(STANDARD_INPUT) ? "standard input" : file.toString();
    isRecognized = false;
    firstLineSummary = null;
    try (InputStream in =
        file.equals(STANDARD_INPUT) ? System.in : new FileInputStream(file.toFile())) {
      LineSplitter.read(name, new InputStreamReader(in, UTF_8), this::dispatch);
    } catch (IOException e) {
      throw inputError("cannot read " + e.getMessage());
    }
    readers.forEach(InputReader::endFile);
    if (!isRecognized) {
      unrecognizedFiles.add(
          name + " (" + (firstLineSummary == null ? "it is empty" : firstLineSummary) + ")");
    }
  }

  private void dispatch(Line line) {
    if (firstLineSummary == null) {
      firstLineSummary =
          line.text().indexOf(0) >= 0
              ? "it is binary, compressed or UTF-16"
              : "line " + line.line() + ": " + line.quoted(MAX_QUOTE_LENGTH).text();
    }
    for (InputReader reader : readers) {
      isRecognized |= reader.read(line);
    }
  }

  private Explanation explanation() {
    Explanation all =
        readers.stream().map(InputReader::explain).reduce(Explanation::merge).orElseThrow();
    if (!unrecognizedFiles.isEmpty()) {
      String names = unrecognizedFiles.stream().limit(MAX_NAMED_FILES).collect(joining(", "));
      String rest = unrecognizedFiles.size() > MAX_NAMED_FILES ? " and more" : "";
      String text = "nothing was recognized in " + names + rest + "; " + expectedFormats();
      all = all.merge(new Explanation(List.of(), List.of(Finding.warning("unknown-input", text))));
    }
    if (all.runs().isEmpty()) {
      throw inputError(all.findings().getFirst().text());
    }
    return all;
  }

  private String expectedFormats() {
    return "expected "
        + readers.stream().map(InputReader::kind).collect(joining(", or "))
        + ", in UTF-8";
  }

  private static IllegalArgumentException inputError(String text) {
    return new IllegalArgumentException(Printable.of(text));
  }
}
