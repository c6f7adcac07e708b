package io.jccl.testing;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Reads this process's use of descriptors, mappings and memory from {@code /proc}. */
public final class ResourceUsage {
  private ResourceUsage() {}

  public static long descriptorCount() throws IOException {
    try (Stream<Path> links = Files.list(Path.of("/proc/self/fd"))) {
      return links.count();
    }
  }

  public static long mappingCount() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/maps")).size();
  }

  /** Returns the bytes of one kind of resident memory, such as {@code RssAnon}. */
  public static long residentBytes(String kind) throws IOException {
    return Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith(kind))
        .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
        .sum();
  }
}
