package io.jccl.os;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Facts about this machine and process. */
public final class HostInfo {
  public static final boolean IS_LINUX = System.getProperty("os.name").equals("Linux");
  public static final long PID = ProcessHandle.current().pid();

  private HostInfo() {}

  /** Returns the effective user id. Linux only. */
  public static int user() {
    return (int) Libc.GETEUID.call(0);
  }

  /**
   * Returns the host name up to its first dot. It asks no name server, which could take seconds.
   */
  public static String name() {
    try {
      return Files.readString(Path.of("/proc/sys/kernel/hostname")).strip().split("\\.", 2)[0];
    } catch (IOException e) {
      return "localhost";
    }
  }

  /** Returns whether a signal or a debugger has stopped a process. */
  public static boolean isStopped(long pid) {
    try {
      String stat = Files.readString(Path.of("/proc/" + pid + "/stat"), ISO_8859_1);
      return stat.regionMatches(true, stat.lastIndexOf(')'), ") T", 0, 3);
    } catch (IOException e) {
      return false;
    }
  }

  /** Returns a rank's description for messages. */
  public static String describe(int rank, long pid, String host) {
    return "rank " + rank + " (pid " + pid + " on " + host + ")";
  }

  /**
   * Returns an id that is equal for processes that share a loopback interface, and almost surely
   * differs for all others.
   */
  public static long networkStack() {
    try {
      Path namespace = Files.readSymbolicLink(Path.of("/proc/self/ns/net"));
      return (long) bootId().hashCode() << 32 ^ namespace.toString().hashCode();
    } catch (IOException e) {
      return 0;
    }
  }

  /** Returns the random id that the kernel generates at boot. */
  static String bootId() throws IOException {
    return Files.readString(Path.of("/proc/sys/kernel/random/boot_id"));
  }

  /**
   * Returns how many bytes can be used without swapping, or the largest long if that is unknown.
   */
  public static long availableMemory() {
    return Math.min(unusedMemory(), containerLimit());
  }

  private static long containerLimit() {
    try {
      return Long.parseLong(Files.readString(Path.of("/sys/fs/cgroup/memory.max")).strip());
    } catch (IOException | NumberFormatException unlimited) {
      return Long.MAX_VALUE;
    }
  }

  private static long unusedMemory() {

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
