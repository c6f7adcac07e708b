package io.jccl.bench;

import static io.jccl.bench.MemoryUse.MEGABYTE;

import io.jccl.Communicator;
import java.io.IOException;

/**
 * One rank that prints the most megabytes that a communicator holds while each collective moves
 * plain buffers of the given size.
 */
final class Footprint {
  /** Enough for several looks to fall inside a call. */
  private static final int CALLS = 5;

  private Footprint() {}

  static void main(String[] args) throws IOException {
    MemoryUse before = MemoryUse.now();
    try (Communicator comm = Communicator.fromEnvironment()) {
      MemoryUse peak = before;
      for (Collective collective : Collective.values()) {
        Workload workload = Workload.float32Sum(collective, Memory.PLAIN);
        try (Trial trial = new Trial(comm, workload, Long.parseLong(args[0]))) {
          MemoryUse buffers = new MemoryUse(0, 0, trial.bufferBytes(), 0);
          peak =
              peak.max(MemoryUse.peakDuring(() -> trial.run(CALLS), MemoryUse::now).minus(buffers));
          trial.check();
        }
      }
      Jit.awaitIdle();
      MemoryUse own = peak.max(MemoryUse.now()).minus(before);
      Report.line("heap", Report.worst(comm, own.heap() / MEGABYTE));
      Report.line("code", Report.worst(comm, own.code() / MEGABYTE));
      Report.line("native", Report.worst(comm, own.segments() / MEGABYTE));
      Report.line("shared", Report.worst(comm, own.shared() / MEGABYTE));
    }
  }
}
