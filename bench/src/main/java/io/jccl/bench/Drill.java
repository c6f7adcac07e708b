package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import java.time.Duration;
import java.util.Arrays;

/**
 * One rank of a job in which a rank goes wrong. {@code runner/drill.py} describes its arguments and
 * its lines.
 */
final class Drill {
  private static final int COUNT = 8192;
  private static final int WARM_CALLS = 100;

  private final Communicator comm;
  private final long pid = ProcessHandle.current().pid();
  private final float[] ones = new float[COUNT];
  private final float[] sums = new float[COUNT];

  private Drill(Communicator comm) {
    this.comm = comm;
    Arrays.fill(ones, 1);
  }

  static void main(String[] arguments) {
    Config.Builder config = Config.builder();
    Duration timeout = Duration.ofSeconds(Long.parseLong(arguments[2]));
    if (timeout.isPositive()) {
      config.timeout(timeout);
    }
    try (Communicator comm = Communicator.fromEnvironment(config.build())) {
      new Drill(comm).run(arguments[0], comm.rank() == Integer.parseInt(arguments[1]));
    }
  }

  private void run(String fault, boolean isVictim) {
    for (int call = 0; call < WARM_CALLS; call++) {
      sum(comm);
    }
    say("ready", "");
    try {
      switch (fault) {
        case "count" -> once(isVictim ? COUNT / 2 : COUNT, ReduceOp.SUM);
        case "op" -> once(COUNT, isVictim ? ReduceOp.MAX : ReduceOp.SUM);
        default -> loop();
      }
    } catch (JcclException e) {
      say("failed", e.getClass().getSimpleName() + ": " + e.getMessage());
      recover();
    }
    say("done", "");
  }

  private void loop() {
    while (true) {
      sum(comm);
    }
  }

  private void once(int count, ReduceOp op) {
    say("returned", allReduce(comm, count, op) ? "right" : "wrong");
  }

  private void recover() {
    try (Communicator survivors = comm.shrink()) {
      sum(survivors);
      say("recovered", "");
      survivors.barrier(); // A JVM that exits would take a core from those that are still timed.
    }
  }

  private void sum(Communicator among) {
    if (!allReduce(among, COUNT, ReduceOp.SUM)) {
      throw new IllegalStateException("wrong result among " + among.size() + " ranks");
    }
  }

  /** Returns whether the result is the sum. */
  private boolean allReduce(Communicator among, int count, ReduceOp op) {
    Arrays.fill(sums, 0);
    among.allReduce(Buffer.of(ones).slice(0, count), Buffer.of(sums).slice(0, count), op);
    for (float sum : sums) {
      if (sum != among.size()) {
        return false;
      }
    }
    return true;
  }

  private void say(String event, String text) {
    String head = "@ " + event + " " + comm.rank() + " " + pid + " " + System.nanoTime();
    IO.print(head + " " + text.replace('\n', ' ') + "\n");
  }
}
