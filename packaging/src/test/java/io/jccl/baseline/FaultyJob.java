package io.jccl.baseline;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.diagnosis.StatusProtocol;

/** Two ranks with something for {@code jccl trace} or {@code jccl status} to report. */
final class FaultyJob {
  /** Stops a process, and asks about it and the shell's parent. */
  private static final String ASK = "kill -STOP $0; jccl status --json $0 $PPID; kill -CONT $0";

  private FaultyJob() {}

  static void main(String[] args) throws Exception {
    try (Communicator comm = Communicator.fromEnvironment()) {
      long[] pid = {ProcessHandle.current().pid()};
      while (StatusProtocol.findAll().stream().noneMatch(line -> line.pid() == pid[0])) {
        Thread.sleep(10); // it is opened in the background
      }
      comm.broadcast(Buffer.of(pid), Buffer.of(pid), 1);
      if (comm.rank() == 0 && args[0].equals("stopped")) {
        new ProcessBuilder("sh", "-c", ASK, String.valueOf(pid[0])).inheritIO().start().waitFor();
      } else if (comm.rank() == 0) {
        Thread.sleep(1500);
      }
      comm.barrier();
    }
  }
}
