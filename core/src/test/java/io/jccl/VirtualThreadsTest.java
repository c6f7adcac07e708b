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
  void waitingRanksDoNotStarveOtherVirtualThreads(int carriers) throws Exception {
    String option = "-Djdk.virtualThreadScheduler.parallelism=" + carriers;
    assertThat(
            ProcessRanks.runSingleProcess(
                Map.of("JAVA_TOOL_OPTIONS", option), getClass(), "runRanksOnVirtualThreads"))
        .contains("all ended");
  }

  static void runRanksOnVirtualThreads() {
    for (String shmDisable : List.of("0", "1")) {
      Config config = Config.builder().set("NCCL_SHM_DISABLE", shmDisable).build();
      UniqueId initId = UniqueId.create();
      UniqueId growId = UniqueId.create();
      ThreadRanks.runConcurrently(
          Thread.ofVirtual(),
          IntStream.range(0, SIZE).boxed().toList(),
          rank -> runLifeCycle(rank, initId, growId, config));
    }
    System.out.println("all ended");
  }

  /** The last rank sleeps before each step, while the others wait for it. */
  private static void runLifeCycle(int rank, UniqueId initId, UniqueId growId, Config config)
      throws InterruptedException {
    long delayMillis = rank == SIZE - 1 ? 100 : 0;
    Thread.sleep(delayMillis);
    try (Communicator comm = Communicator.initRank(SIZE, initId, rank, config)) {
      Thread.sleep(delayMillis);
      try (Communicator half = requireNonNull(comm.split(rank % 2, 0))) {
        allReduceUntilAnotherThreadHasRun(half);
      }
      Thread.sleep(delayMillis);
      try (Communicator shrunk = comm.shrink()) {
        Thread.sleep(delayMillis);
        try (Communicator grown = shrunk.grow(SIZE, growId)) {
          grown.barrier();
        }
      }
    }
  }

  private static void allReduceUntilAnotherThreadHasRun(Communicator comm) {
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
    int[] allAwake = {0};
    Buffer buffer = Buffer.of(allAwake);
    while (allAwake[0] == 0) {
      allAwake[0] = awake.get() ? 1 : 0;
      comm.allReduce(buffer, buffer, ReduceOp.MIN);
    }
  }
}
