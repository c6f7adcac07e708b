package io.jccl.chaos;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.UniqueId;
import io.jccl.Work;
import io.jccl.chaos.RankEvent.Kind;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * A process that acts as a rank in one run after another, until it is killed or its input ends.
 *
 * <p>It reads three lines for each run. The first has the seed, the rank and the time-out, and the
 * second has the id. The third comes once all ranks have finished, and makes it close. A rank that
 * returns late reads one more line before it shrinks.
 */
final class Worker {
  /** How long threads that have been told to stop may take before they count as leaked. */
  private static final Duration LEAK_TIMEOUT = Duration.ofSeconds(5);

  private Worker() {}

  /** A worker for runs on the GPU has the argument {@code gpu}. */
  static void main(String[] args) throws IOException, InterruptedException {
    Signal.CONT.sendTo(ProcessHandle.current());
    warmUp(Config::builder);
    if (args.length > 0) {
      warmUp(() -> Config.builder().device(CudaDevice.of(0)));
    }
    HeldResources baseline = HeldResources.now();
    for (String command; (command = announceReady()) != null; ) {
      String[] words = command.split(" ", -1);
      runRank(
          RunPlan.of(Long.parseLong(words[0])),
          Integer.parseInt(words[1]),
          Duration.parse(words[2]));
      baseline.leaks(LEAK_TIMEOUT).forEach(item -> new RankEvent(Kind.LEAKED, item).report());
    }
  }

  private static String announceReady() {
    new RankEvent(Kind.READY, "").report();
    return IO.readln();
  }

  private static void runRank(RunPlan plan, int rank, Duration timeout) {
    if (rank == plan.creator()) {
      new RankEvent(Kind.ID, UniqueId.create().toString()).report();
    }
    UniqueId id = UniqueId.parse(IO.readln());
    try (RankRun rankRun = new RankRun(plan, rank, id)) {
      rankRun.run(plan.config(rank, timeout));
      new RankEvent(Kind.FINISHED, "").report();
      IO.readln();
    } catch (RuntimeException | Error e) {
      new RankEvent(Kind.THREW, e.toString()).report();
      throw e;
    }
  }

  /**
   * Loads the library, so that a short time-out is not spent on that. It also makes the JDK open
   * the resources that it keeps permanently, which would otherwise look like leaks.
   */
  private static void warmUp(Supplier<Config.Builder> config) {
    List<Communicator> ranks =
        Communicator.initAll(
            Stream.of("a", "a", "b")
                .map(machine -> config.get().set("NCCL_HOSTID", machine).build())
                .toList());
    ranks.stream().map(Worker::startAllReduce).toList().forEach(Work::await);
    ranks.forEach(Communicator::close);
  }

  private static Work startAllReduce(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT32, 1);
    return comm.submit(calls -> calls.allReduce(data, data, ReduceOp.SUM));
  }
}
