package io.jccl.trace;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.os.HostInfo;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;

/**
 * The file that {@code NCCL_DEBUG_FILE} names. A process empties it once, and then opens it for
 * each line: so nothing stays open after {@code close}, and processes that share it tear no lines.
 */
final class LogFile {
  private static final Set<String> EMPTIED = new HashSet<>();

  private final String path;

  private LogFile(String path) {
    this.path = path;
  }

  /**
   * Empty, after a warning, if the file cannot be written. NCCL then logs to standard output too.
   */
  static Optional<LogFile> open(String pattern) {
    String[] parts = pattern.split("%%", -1);
    for (int i = 0; i < parts.length; i++) {
      parts[i] = parts[i].replace("%p", Long.toString(HostInfo.PID)).replace("%h", HostInfo.name());
    }
    String path = String.join("%", parts);
    synchronized (EMPTIED) {
      try {
        // Emptying /dev/stderr would cut short the file that it was redirected to.
        new FileOutputStream(path, EMPTIED.contains(path) || path.startsWith("/dev/std")).close();
        EMPTIED.add(path);
        return Optional.of(new LogFile(path));
      } catch (IOException e) {
        Log.advise(
            "NCCL_DEBUG_FILE=%s cannot be written: %s. Logging to standard output"
                .formatted(pattern, e.getMessage()));
        return Optional.empty();
      }
    }
  }

  void println(String line) {
    try (OutputStream out = new FileOutputStream(path, true)) {
      out.write((line + "\n").getBytes(UTF_8));
    } catch (IOException e) {
      Log.advise("lines are missing from the log in " + path + ": " + e.getMessage());
    }
  }
}
