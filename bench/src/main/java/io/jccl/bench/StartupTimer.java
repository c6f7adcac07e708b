package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * One rank that prints when it had its first result, in milliseconds of the system's monotonic
 * clock, and the most memory that its process had in use by then.
 */
final class StartupTimer {
  private StartupTimer() {}

  static void main() throws IOException {
    try (Communicator comm = Communicator.fromEnvironment()) {
      float[] sum = {1};
      comm.allReduce(Buffer.of(sum), Buffer.of(sum), ReduceOp.SUM);
      long nanos = System.nanoTime();
      if (sum[0] != comm.size()) {
        throw new IllegalStateException("the sum over " + comm.size() + " ranks is " + sum[0]);
      }
      comm.barrier(); // Printing would take a core from ranks that are still timed.
      IO.print("@ result " + nanos / 1e6 + "\n@ resident_mb " + peakResidentMegabytes() + "\n");
    }
  }

  private static double peakResidentMegabytes() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith("VmHWM:"))
        .mapToDouble(line -> Long.parseLong(line.replaceAll("\\D", "")) / 1024.0)
        .findFirst()
        .orElseThrow();
  }
}
