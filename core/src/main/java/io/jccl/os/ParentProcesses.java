package io.jccl.os;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Inspects the ancestors of this process, which include its launcher. All lists start with the
 * parent.
 */
public final class ParentProcesses {
  private ParentProcesses() {}

  /** Returns the pid of the nearest ancestor whose executable's path contains this text. */
  public static Optional<Long> pidOf(String program) {
    return all()
        .filter(process -> process.info().command().orElse("").contains(program))
        .map(ProcessHandle::pid)
        .findFirst();
  }

  /** Returns the initial environment of each ancestor that this user may inspect. */
  public static List<Map<String, String>> environments() {
    return files("environ").map(ParentProcesses::variables).toList();
  }

  /** Returns the files that the ancestors have mapped, such as their libraries. */
  static Stream<String> mappedFiles() {
    return files("maps")
        .flatMap(String::lines)
        .filter(line -> line.contains("/"))
        .map(line -> line.substring(line.indexOf('/')));
  }

  private static Stream<ProcessHandle> all() {
    return Stream.iterate(
            ProcessHandle.current(), Objects::nonNull, process -> process.parent().orElse(null))
        .skip(1);
  }

  private static Stream<String> files(String name) {
    return all().map(process -> read(process, name)).filter(text -> !text.isEmpty());
  }

  private static String read(ProcessHandle process, String name) {
    try {
      return new String(Files.readAllBytes(Path.of("/proc/" + process.pid(), name)), UTF_8);
    } catch (IOException e) {
      return ""; // The process is another user's or has ended, or this is not Linux.
    }
  }

  private static Map<String, String> variables(String environ) {
    Map<String, String> variables = new HashMap<>();
    for (String definition : environ.split("\0", -1)) {
      String[] parts = definition.split("=", 2);
      variables.put(parts[0], parts[parts.length - 1]);
    }
    return variables;
  }
}
