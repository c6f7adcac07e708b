package io.jccl.bench;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.RankFailedException;
import io.jccl.ReduceOp;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.time.Duration;
import java.util.Arrays;

/**
 * One rank of a job that repeats a 32 KB all-reduce until rank 2 kills itself. That rank prints the
 * time of its death. Each survivor prints when it got its error, and when it had finished an
 * all-reduce on the shrunken communicator. Times are milliseconds of the system's monotonic clock.
 */
final class RecoveryTimer {
  private static final int COUNT = 8192;
  private static final int VICTIM = 2;
  private static final int SIGKILL = 9;
  private static final Duration LOOP = Duration.ofSeconds(3);

  private final float[] ones = new float[COUNT];
  private final float[] sums = new float[COUNT];

  void main() throws Throwable {
    Arrays.fill(ones, 1);
    try (Communicator comm = Communicator.fromEnvironment()) {
      try {
        if (comm.rank() == VICTIM) {
          loopAndDie(comm);
        }
        while (true) {
          sum(comm);
        }
      } catch (RankFailedException expected) {
        recover(comm, System.nanoTime());
      }
    }
  }

  private void loopAndDie(Communicator comm) throws Throwable {
    Linker linker = Linker.nativeLinker();
    MethodHandle raise =
        linker.downcallHandle(
            linker.defaultLookup().findOrThrow("raise"), FunctionDescriptor.of(JAVA_INT, JAVA_INT));
    // The first pass raises no signal. It links this code, so that the second pass dies at once.
    for (int signal : new int[] {0, SIGKILL}) {
      long end = System.nanoTime() + LOOP.toNanos() / 2;
      while (System.nanoTime() - end < 0) {
        sum(comm);
      }
      report(signal == SIGKILL ? "killed" : "alive", System.nanoTime());
      int _ = (int) raise.invokeExact(signal);
    }
  }

  private void recover(Communicator comm, long failedNanos) {
    try (Communicator survivors = comm.shrink()) {
      sum(survivors);
      long recoveredNanos = System.nanoTime();
      survivors.barrier(); // A JVM that exits would take a core from those that are still timed.
      report("failed", failedNanos);
      report("recovered", recoveredNanos);
    }
  }

  private void sum(Communicator comm) {
    comm.allReduce(Buffer.of(ones), Buffer.of(sums), ReduceOp.SUM);
    if (sums[0] != comm.size()) {
      throw new IllegalStateException("the sum over " + comm.size() + " ranks is " + sums[0]);
    }
  }

  private static void report(String event, long nanos) {
    IO.print("@ " + event + " " + nanos / 1e6 + "\n");
  }
}
