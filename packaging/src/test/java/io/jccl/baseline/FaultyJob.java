package io.jccl.baseline;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.diagnosis.StatusProtocol;

/**
 * Runs two ranks, one of which is late or stopped, so that {@code jccl trace} or {@code jccl
 * status} has something to report.
 */
final class FaultyJob {
  /**
   * A script that stops a process, and queries the status of that process and of the shell's
   * parent.
   */
  private static final String STATUS_SCRIPT =
      "kill -STOP $0; jccl status --json $0 $PPID; kill -CONT $0";

  private FaultyJob() {}

  static void main(String[] args) throws Exception {
    try (Communicator comm = Communicator.fromEnvironment()) {
      long[] pid = {ProcessHandle.current().pid()};
      while (StatusProtocol.findAll().stream().noneMatch(line -> line.pid() == pid[0])) {
        Thread.sleep(10); // the status server starts in the background
      }
      comm.broadcast(Buffer.of(pid), Buffer.of(pid), 1);
      if (comm.rank() == 0 && args[0].equals("stopped")) {
        new ProcessBuilder("sh", "-c", STATUS_SCRIPT, String.valueOf(pid[0]))
            .inheritIO()
            .start()
            .waitFor();
      } else if (comm.rank() == 0) {
        Thread.sleep(1500);
      }
      comm.barrier();
    }
  }
}
