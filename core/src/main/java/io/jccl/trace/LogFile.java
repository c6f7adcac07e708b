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
 * Writes to the file that {@code NCCL_DEBUG_FILE} names. A process truncates the file once, and
 * then reopens it to append each line. So nothing stays open after a communicator is closed, and
 * lines from processes that share the file do not mix.
 */
final class LogFile {
  private static final Set<String> TRUNCATED = new HashSet<>();

  private final String path;

  private LogFile(String path) {
    this.path = path;
  }

  /**
   * Opens the file. If it cannot be written, warns and returns empty; the log then goes to standard
   * output, as NCCL's does.
   */
  static Optional<LogFile> open(String pattern) {
    String[] parts = pattern.split("%%", -1);
    for (int i = 0; i < parts.length; i++) {
      parts[i] = parts[i].replace("%p", Long.toString(HostInfo.PID)).replace("%h", HostInfo.name());
    }
    String path = String.join("%", parts);
    synchronized (TRUNCATED) {
      try {
        // Truncating /dev/stderr would truncate the file that it is redirected to.
        new FileOutputStream(path, TRUNCATED.contains(path) || path.startsWith("/dev/std")).close();
        TRUNCATED.add(path);
        return Optional.of(new LogFile(path));
      } catch (IOException e) {
        Log.warnUserOnce(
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
      Log.warnUserOnce("lines are missing from the log in " + path + ": " + e.getMessage());
    }
  }
}
