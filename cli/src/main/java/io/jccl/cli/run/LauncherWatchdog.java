package io.jccl.cli.run;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.os.Errors;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintWriter;
import java.lang.ProcessBuilder.Redirect;
import java.security.SecureRandom;
import java.util.List;

/**
 * Controls a small shell process (watchdog.sh) that kills the job if the launcher itself is killed
 * before it can clean up.
 */
final class LauncherWatchdog {
  private final Process process;
  private final PrintWriter input;

  private LauncherWatchdog(Process process) {
    this.process = process;
    this.input = new PrintWriter(process.getOutputStream(), true, UTF_8);
  }

  /**
   * Starts a watchdog for the job whose processes have {@code jobVariable}, given as NAME=VALUE, in
   * their environment. It also {@linkplain Subreaper#mark marks} every process that the launcher
   * starts from now on.
   */
  static LauncherWatchdog start(String jobVariable) {
    try (InputStream script = LauncherWatchdog.class.getResourceAsStream("watchdog.sh")) {
      Process process =
          new ProcessBuilder("/bin/sh", "-c", new String(script.readAllBytes(), UTF_8))
              .redirectOutput(Redirect.DISCARD)
              .redirectError(Redirect.DISCARD)
              .start();
      LauncherWatchdog watchdog = new LauncherWatchdog(process);
      watchdog.input.println(jobVariable);
      long lockLimit = new SecureRandom().nextLong(Long.MAX_VALUE / 2, Long.MAX_VALUE);
      watchdog.input.println(lockLimit);
      Subreaper.mark(lockLimit);
      return watchdog;
    } catch (IOException e) {
      throw Errors.withCause(Errors.system("cannot start /bin/sh: " + e.getMessage()), e);
    }
  }

  /**
   * Sends the watchdog the pids of the ranks that are alive. The pid of a rank that has exited must
   * be dropped, because an unrelated process may reuse it.
   */
  void updateRanks(List<Process> ranks) {
    for (Process rank : ranks) {
      if (rank.isAlive()) {
        input.print(rank.pid() + " ");
      }
    }
    input.println();
  }

  boolean isWatchdog(ProcessHandle other) {
    return other.pid() == process.pid();
  }

  /** Kills the watchdog. Call this after the launcher has terminated the job itself. */
  void stop() {
    process.destroyForcibly().onExit().join();
  }
}
