package io.jccl.launch;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import java.time.Duration;

/**
 * The program that the launchers start. It joins two communicators: one with the default settings,
 * and one that is forced to use TCP.
 */
final class LaunchedRank {
  private LaunchedRank() {}

  /** Runs one rank. The optional argument is the time-out in seconds. */
  public static void main(String[] arguments) {
    Duration timeout = Duration.ofSeconds(arguments.length > 0 ? Long.parseLong(arguments[0]) : 60);
    Config.Builder config = Config.builder().timeout(timeout);
    try (Communicator usual = Communicator.fromEnvironment(config.build());
        Communicator tcp =
            Communicator.fromEnvironment(config.set("NCCL_SHM_DISABLE", "1").build())) {
      int[] bits = {1 << usual.rank(), 1 << tcp.rank()};
      Buffer first = Buffer.of(bits).slice(0, 1);
      Buffer second = Buffer.of(bits).slice(1, 1);
      usual.allReduce(first, first, ReduceOp.SUM);
      tcp.allReduce(second, second, ReduceOp.SUM);
      System.out.println(report(usual.rank(), usual.size(), bits[0], bits[1]));
    } catch (JcclException | IllegalArgumentException e) {
      System.out.println("failed: " + e.getMessage());
      System.exit(1);
    }
  }

  static String report(int rank, int size, int firstSum, int secondSum) {
    return "launched rank %d of %d has %d and %d".formatted(rank, size, firstSum, secondSum);
  }
}
