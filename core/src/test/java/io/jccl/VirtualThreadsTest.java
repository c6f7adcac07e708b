package io.jccl;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that a rank on a virtual thread does not keep its carrier from other virtual threads. */
@Timeout(120)
class VirtualThreadsTest {
  private static final int SIZE = 4;

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void noWaitStarvesASleeper(int carriers) throws Exception {
    String option = "-Djdk.virtualThreadScheduler.parallelism=" + carriers;
    assertThat(
            ProcessRanks.runAlone(
                Map.of("JAVA_TOOL_OPTIONS", option), getClass(), "runRanksOnVirtualThreads"))
        .contains("all ended");
  }

  static void withSleepers() {
    for (String tcp : List.of("0", "1")) {
      Config config = Config.builder().set("NCCL_SHM_DISABLE", tcp).build();
      UniqueId first = UniqueId.create();
      UniqueId second = UniqueId.create();
      ThreadRanks.each(
          Thread.ofVirtual(),
          IntStream.range(0, SIZE).boxed().toList(),
          rank -> live(rank, first, second, config));
    }
    System.out.println("all ended");
  }

  /** The last rank sleeps before each step, while the others wait for it. */
  private static void live(int rank, UniqueId first, UniqueId second, Config config)
      throws InterruptedException {
    long delay = rank == SIZE - 1 ? 100 : 0;
    Thread.sleep(delay);
    try (Communicator comm = Communicator.initRank(SIZE, first, rank, config)) {
      Thread.sleep(delay);
      try (Communicator half = requireNonNull(comm.split(rank % 2, 0))) {
        callUntilASleeperWakes(half);
      }
      Thread.sleep(delay);
      try (Communicator again = comm.shrink()) {
        Thread.sleep(delay);
        try (Communicator last = again.grow(SIZE, second)) {
          last.barrier();
        }
      }
    }
  }

  private static void callUntilASleeperWakes(Communicator comm) {
    AtomicBoolean awake = new AtomicBoolean();
    Thread.startVirtualThread(
        () -> {
          try {
            Thread.sleep(200);
            awake.set(true);
          } catch (InterruptedException e) {
            throw new AssertionError(e);
          }
        });
    int[] all = {0};
    Buffer buffer = Buffer.of(all);
    while (all[0] == 0) {
      all[0] = awake.get() ? 1 : 0;
      comm.allReduce(buffer, buffer, ReduceOp.MIN);
    }
  }
}
