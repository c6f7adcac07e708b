package io.jccl.cli.trace;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.groupingBy;

import io.jccl.cli.text.Printable;
import io.jccl.trace.TraceFormat;
import io.jccl.trace.TraceHeader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The traces of one job. A job is a set of communicators that are connected through the processes
 * that they share.
 *
 * @param communicators the communicators, oldest first
 * @param filesLeftOut the number of files that belong to earlier jobs
 */
record JobTrace(List<CommunicatorTrace> communicators, int filesLeftOut) {
  /** The limit on the calls of all ranks together. More would not fit in a browser's memory. */
  private static final int MAX_CALLS = 1 << 20;

  private static final int MAX_FOLDER_DEPTH = 4;

  /** Reads the latest job that is found in these files and folders. */
  static JobTrace read(List<Path> paths) {
    List<TraceFile> all =
        paths.stream()
            .flatMap(path -> find(path).stream())
            .map(Path::normalize)
            .distinct()
            .map(TraceFile::new)
            .toList();
    Map<String, List<TraceFile>> byCommunicator =
        all.stream().collect(groupingBy(JobTrace::communicatorKey));
    Map<String, List<TraceFile>> byProcess =
        all.stream().collect(groupingBy(file -> file.header().process()));
    List<List<TraceFile>> communicators = new ArrayList<>();
    Deque<TraceFile> reached =
        new ArrayDeque<>(List.of(Collections.max(all, comparing(JobTrace::openedEpochNanos))));
    while (!reached.isEmpty()) {
      List<TraceFile> rankFiles = byCommunicator.remove(communicatorKey(reached.pop()));
      if (rankFiles != null) {
        communicators.add(rankFiles);
        for (TraceFile rankFile : rankFiles) {
          List<TraceFile> siblings = byProcess.remove(rankFile.header().process());
          reached.addAll(siblings == null ? List.of() : siblings);
        }
      }
    }
    List<TraceFile> files = communicators.stream().flatMap(List::stream).toList();
    files.forEach(file -> file.load(Math.ceilDiv(MAX_CALLS, files.size())));
    return new JobTrace(
        communicators.stream()
            .map(CommunicatorTrace::of)
            .sorted(comparing(communicator -> openedEpochNanos(communicator.ranks().getFirst())))
            .toList(),
        all.size() - files.size());
  }

  List<TraceFile> files() {
    return communicators.stream().flatMap(communicator -> communicator.ranks().stream()).toList();
  }

  private static String communicatorKey(TraceFile file) {
    TraceHeader header = file.header();
    return header.communicator() + " of " + header.size();
  }

  private static long openedEpochNanos(TraceFile file) {
    return file.header().openedEpochNanos();
  }

  private static List<Path> find(Path path) {
    if (!Files.isDirectory(path)) {
      return List.of(path);
    }
    String folder = Printable.of(path.toString());
    try (Stream<Path> inside = Files.walk(path, MAX_FOLDER_DEPTH, FileVisitOption.FOLLOW_LINKS)) {
      List<Path> files =
          inside
              .filter(file -> file.toString().endsWith(TraceFormat.SUFFIX))
              .filter(Files::isRegularFile)
              .sorted()
              .toList();
      if (files.isEmpty()) {
        throw new IllegalArgumentException(
            folder + " has no trace files; run the job with JCCL_TRACE_DIR set to it");
      }
      return files;
    } catch (IOException | UncheckedIOException e) {
      throw new IllegalArgumentException("cannot read all of " + folder, e);
    }
  }
}
