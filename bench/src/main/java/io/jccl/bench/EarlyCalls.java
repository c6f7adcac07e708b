package io.jccl.bench;

import io.jccl.Communicator;

/**
 * One rank that times each all-reduce of 1 MB in a new JVM, for long enough to span the change from
 * scalar to SIMD code. Prints milliseconds for the first call and for the slowest later one.
 */
final class EarlyCalls {
  private static final int CALLS = 3000;

  private EarlyCalls() {}

  static void main() {
    try (Communicator comm = Communicator.fromEnvironment();
        Trial trial = new Trial(comm, Workload.PLAIN_ALL_REDUCE, 1 << 20)) {
      comm.barrier();
      double first = millis(trial);
      double later = 0;
      for (int i = 1; i < CALLS; i++) {
        later = Math.max(later, millis(trial));
      }
      trial.check();
      Report.line("first", Report.worst(comm, first));
      Report.line("later", Report.worst(comm, later));
    }
  }

  private static double millis(Trial trial) {
    long start = System.nanoTime();
    trial.run(1);
    return (System.nanoTime() - start) / 1e6;
  }
}
