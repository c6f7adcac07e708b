package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;

/** One rank that prints the wall clock, in milliseconds, once all ranks have their first result. */
final class FirstResult {
  private FirstResult() {}

  static void main() {
    try (Communicator comm = Communicator.fromEnvironment()) {
      float[] ranks = {1};
      comm.allReduce(Buffer.of(ranks), Buffer.of(ranks), ReduceOp.SUM);
      double now = Report.worst(comm, (double) System.currentTimeMillis());
      if (ranks[0] != comm.size()) {
        throw new IllegalStateException("wrong result: " + ranks[0] + ", not " + comm.size());
      }
      if (comm.rank() == 0) {
        Report.line("clock", now);
      }
    }
  }
}
