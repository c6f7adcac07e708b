package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** A snapshot of this process's descriptors, shared mappings, threads and child processes. */
record HeldResources(List<String> items) {
  private static final Duration POLL_INTERVAL = Duration.ofMillis(10);

  static HeldResources now() throws IOException {
    List<String> items = new ArrayList<>();
    try (Stream<Path> links = Files.list(Path.of("/proc/self/fd"))) {
      links
          .flatMap(HeldResources::target)
          .filter(
              target -> !target.matches("/proc/.*|/sys/.*|.*\\.jar")) // this scan's, and the JVM's
          .forEach(target -> items.add("descriptor " + target));
    }
    Files.readAllLines(Path.of("/proc/self/maps")).stream()
        .filter(HeldResources::isShared)
        .forEach(line -> items.add("mapping " + line));
    Thread.getAllStackTraces().keySet().forEach(thread -> items.add("thread " + thread.getName()));
    ProcessHandle.current().children().forEach(child -> items.add("process " + child.pid()));
    return new HeldResources(items);
  }

  /**
   * Returns what the process has acquired since this snapshot and has not released within the
   * time-out.
   */
  List<String> leaks(Duration timeout) throws IOException, InterruptedException {
    for (long start = System.nanoTime(); ; Thread.sleep(POLL_INTERVAL)) {
      List<String> leaked = new ArrayList<>(now().items);
      items.forEach(leaked::remove);
      if (leaked.isEmpty() || System.nanoTime() - start > timeout.toNanos()) {
        return leaked;
      }
    }
  }

  /** The permissions follow the addresses, as in {@code 7f00-7f80 rw-s}. */
  private static boolean isShared(String mapping) {
    return mapping.charAt(mapping.indexOf(' ') + 4) == 's';
  }

  private static Stream<String> target(Path link) {
    try {
      return Stream.of(Files.readSymbolicLink(link).toString());
    } catch (IOException closedMeanwhile) {
      return Stream.empty();
    }
  }
}
