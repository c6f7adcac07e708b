package io.jccl;

import static io.jccl.ClusterInitTest.assertAllReduceWorks;
import static io.jccl.SoftRoceSuite.RDMA;
import static io.jccl.SoftRoceSuite.runScenario;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.testing.Commands;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;

/** The failure scenarios of {@link SoftRoceSuite}, which run inside its virtual machine. */
final class SoftRoceFailures {
  private static final int VICTIM = 1;
  private static final String PORT_NAME = "rxe0 port 1";

  /** What the ranks are doing when one is killed. */
  private enum Activity {
    SUM_ARRAYS,
    SUM_ALLOCATED,
    AWAIT_A_TRANSFER;

    /** Repeats this activity until a call throws. */
    void runUntilFailure(Communicator comm, Runnable started) {
      Buffer data =
          this == SUM_ALLOCATED
              ? comm.allocate(DataType.INT32, 100_000)
              : Buffer.of(new int[100_000]);
      comm.allReduce(data, data, ReduceOp.SUM);
      started.run();
      while (true) {
        if (this == AWAIT_A_TRANSFER) {
          comm.recv(data, (comm.rank() + 1) % comm.size());
        } else {
          comm.allReduce(data, data, ReduceOp.SUM);
        }
      }
    }
  }

  private SoftRoceFailures() {}

  static void runAllScenarios() throws Throwable {
    runScenario("bad settings", SoftRoceFailures::badSettingsAreExplained);
    runScenario("low ulimit -l", SoftRoceFailures::lowMemlockLimitIsExplained);
    runScenario("a kill among two", () -> survivorsReportAKilledRankAndShrink(2));
    runScenario("a kill among three", () -> survivorsReportAKilledRankAndShrink(3));
    runScenario(
        "a port that goes down", SoftRoceFailures::portFailureIsReportedAndShrinkFallsBackToTcp);
  }

  private static void badSettingsAreExplained() {
    assertThatThrownBy(() -> LoopbackMachines.open("ab", RDMA + "NCCL_IB_HCA=mlx5_0"))
        .hasMessageContainingAll("names mlx5_0", "this machine has rxe0:1 (RoCE, ");
    assertThatThrownBy(() -> LoopbackMachines.open("ab", RDMA + "NCCL_IB_GID_INDEX=7"))
        .hasMessageContainingAll("NCCL_IB_GID_INDEX=7", "1 (RoCE v2, 192.0.2.1)");
  }

  /** The limit applies to root only after it has dropped {@code CAP_IPC_LOCK}. */
  private static void lowMemlockLimitIsExplained() throws Exception {
    List<String> memlockLimit =
        List.of("prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock");
    try (ProcessRanks job =
        ProcessRanks.start(1, SoftRoceFailures.class, "sumOnce", _ -> memlockLimit)) {
      assertThat(job.awaitSuccess(0))
          .containsOnlyOnce("jccl: warning:")
          .contains("ulimit -l is 64 KB", "ulimit -l unlimited", "Using TCP");
    }
  }

  @ProcessRanks.NeedsFullJit
  static void sumOnce() {
    LoopbackMachines.run("ab", ClusterInitTest::assertAllReduceWorks);
  }

  private static Communicator initRank(int size, UniqueId id, int rank) {
    return Communicator.initRank(
        size, id, rank, LoopbackMachines.config(RDMA + "NCCL_HOSTID=" + rank));
  }

  /**
   * To start fewer JVMs, one victim process has a rank in each activity, and the survivors are
   * threads.
   */
  private static void survivorsReportAKilledRankAndShrink(int size) throws Exception {
    List<UniqueId> ids = Stream.of(Activity.values()).map(_ -> UniqueId.create()).toList();
    List<String> environment = new ArrayList<>(List.of("env", "SIZE=" + size));
    Stream.of(Activity.values()).forEach(a -> environment.add(a + "=" + ids.get(a.ordinal())));
    try (ProcessRanks job =
        ProcessRanks.start(1, SoftRoceFailures.class, "runVictim", _ -> environment)) {
      Semaphore started = new Semaphore(0);
      List<FutureTask<Void>> survivors = new ArrayList<>();
      for (Activity activity : Activity.values()) {
        for (int rank : size == 2 ? List.of(0) : List.of(0, 2)) {
          Runnable survivorTask =
              () ->
                  runSurvivor(initRank(size, ids.get(activity.ordinal()), rank), activity, started);
          survivors.add(new FutureTask<>(survivorTask, null));
          Thread.ofPlatform().daemon().start(survivors.getLast());
        }
      }
      started.acquire(survivors.size());
      job.process(0).destroyForcibly().waitFor();
      for (FutureTask<Void> survivor : survivors) {
        survivor.get();
      }
    }
  }

  static void runVictim() {
    int size = Integer.parseInt(System.getenv("SIZE"));
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        List.of(Activity.values()),
        activity ->
            activity.runUntilFailure(
                initRank(size, UniqueId.parse(System.getenv("" + activity)), VICTIM), () -> {}));
  }

  private static void runSurvivor(Communicator comm, Activity activity, Semaphore started) {
    try (comm) {
      assertThatExceptionOfType(RankFailedException.class)
          .isThrownBy(() -> activity.runUntilFailure(comm, started::release))
          .withMessageContainingAll("rank " + VICTIM + " (pid", PORT_NAME)
          .matches(e -> e.ranks().equals(List.of(VICTIM)));
      try (Communicator shrunk = comm.shrink()) {
        assertThat(shrunk.size()).isEqualTo(comm.size() - 1);
        assertAllReduceWorks(shrunk);
      }
    }
  }

  /** The ranks continue over TCP, with a warning, because their settings do not require RDMA. */
  private static void portFailureIsReportedAndShrinkFallsBackToTcp() throws Exception {
    Semaphore started = new Semaphore(0);
    FutureTask<String> takePortDown =
        new FutureTask<>(
            () -> {
              started.acquire(3);
              return Commands.run(List.of("ip", "link", "set", "roce0", "down"));
            });
    Thread.ofPlatform().daemon().start(takePortDown);
    LoopbackMachines.run(
        "abc",
        comm -> {
          assertThatThrownBy(() -> Activity.SUM_ALLOCATED.runUntilFailure(comm, started::release))
              .isInstanceOf(JcclException.class)
              .hasMessageContaining(PORT_NAME + " has gone down (port error)");
          takePortDown.get();
          try (Communicator shrunk = comm.shrink()) {
            assertThat(shrunk.size()).isEqualTo(3);
            assertAllReduceWorks(shrunk);
          }
        });
    assertThatThrownBy(() -> LoopbackMachines.open("ab", RDMA))
        .hasMessageContainingAll("the state of rxe0:1 is \"down\"", "its interface is up");
  }
}
