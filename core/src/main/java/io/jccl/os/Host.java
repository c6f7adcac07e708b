package io.jccl.os;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Facts about this machine and process. */
public final class Host {
  public static final boolean IS_LINUX = System.getProperty("os.name").equals("Linux");
  public static final long PID = ProcessHandle.current().pid();

  private Host() {}

  /** The host's name up to its first dot. Asks no name server, which could take seconds. */
  public static String name() {
    try {
      return Files.readString(Path.of("/proc/sys/kernel/hostname")).strip().split("\\.", 2)[0];
    } catch (IOException e) {
      return "localhost";
    }
  }

  /** The bytes of memory that could be filled without swapping; the largest long if unknown. */
  public static long availableMemory() {
    try (Stream<String> lines = Files.lines(Path.of("/proc/meminfo"))) {
      return lines
          .filter(line -> line.startsWith("MemAvailable:"))
          .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
          .findFirst()
          .orElse(Long.MAX_VALUE);
    } catch (IOException e) {
      return Long.MAX_VALUE;
    }
  }
}
