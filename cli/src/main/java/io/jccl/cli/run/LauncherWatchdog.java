package io.jccl.cli.run;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.os.Errors;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintWriter;
import java.lang.ProcessBuilder.Redirect;
import java.security.SecureRandom;
import java.util.List;

/** A small process that ends the job if the launcher is killed and cannot: see watchdog.sh. */
final class LauncherWatchdog {
  private final Process process;
  private final PrintWriter input;

  private LauncherWatchdog(Process process) {
    this.process = process;
    this.input = new PrintWriter(process.getOutputStream(), true, UTF_8);
  }

  /**
   * Starts one for the job whose processes have {@code mark}, as NAME=VALUE, in their environment.
   * It also {@linkplain Subreaper#mark marks} the processes that the launcher starts after it.
   */
  static LauncherWatchdog start(String mark) {
    try (InputStream script = LauncherWatchdog.class.getResourceAsStream("watchdog.sh")) {
      Process process =
          new ProcessBuilder("/bin/sh", "-c", new String(script.readAllBytes(), UTF_8))
              .redirectOutput(Redirect.DISCARD)
              .redirectError(Redirect.DISCARD)
              .start();
      LauncherWatchdog watchdog = new LauncherWatchdog(process);
      watchdog.input.println(mark);
      long number = new SecureRandom().nextLong(Long.MAX_VALUE / 2, Long.MAX_VALUE);
      watchdog.input.println(number);
      Subreaper.mark(number);
      return watchdog;
    } catch (IOException e) {
      throw Errors.withCause(Errors.system("cannot start /bin/sh: " + e.getMessage()), e);
    }
  }

  /** Says which ranks are alive now. The pid of one that has ended may go to a stranger. */
  void watch(List<Process> ranks) {
    for (Process rank : ranks) {
      if (rank.isAlive()) {
        input.print(rank.pid() + " ");
      }
    }
    input.println();
  }

  boolean is(ProcessHandle other) {
    return other.pid() == process.pid();
  }

  /** Ends the watchdog, once the launcher has ended the job itself. */
  void dismiss() {
    process.destroyForcibly().onExit().join();
  }
}
