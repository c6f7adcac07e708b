package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.os.HostInfo;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/**
 * Kills a process while its peers create or close a communicator. To start fewer JVMs, one victim
 * process has a rank in every scenario, and the survivors are threads of the test.
 */
class DeathDuringInitAndCloseTest {
  private static final int VICTIM = 1;
  private static final List<Integer> SURVIVORS = List.of(0, 2);

  /**
   * The time that the ranks get to connect to each other. The test must sleep, because an
   * incomplete init gives no sign that they have.
   */
  private static final Duration CONNECT_TIME = Duration.ofSeconds(1);

  private enum Phase {
    INIT,
    INIT_WITH_VICTIMS_ID,
    SPLIT,
    CLOSE
  }

  private record Scenario(Phase phase, String settings) {
    UniqueId shareId(Communicator processes) {
      return ThreadRanks.sharedId(processes, phase == Phase.INIT_WITH_VICTIMS_ID ? VICTIM : 0);
    }

    /** Runs one rank of this scenario. Only the victim's death makes it end. */
    void runRank(UniqueId id, int rank, Runnable started) {
      Config config = LoopbackMachines.config(settings);
      if (phase == Phase.INIT || phase == Phase.INIT_WITH_VICTIMS_ID) {
        started.run();
        Communicator.initRank(4, id, rank, config).close(); // rank 3 never joins
        return;
      }
      Work pending;
      try (Communicator comm = Communicator.initRank(3, id, rank, config)) {
        started.run();
        while (phase == Phase.SPLIT) {
          comm.split(0, -rank).close();
        }
        while (rank == VICTIM) {
          LockSupport.park();
        }
        pending = comm.submit(Collectives::barrier);
      }
      pending.await();
    }
  }

  private record Outcome(Scenario scenario, int rank, Future<Throwable> thrown) {}

  private static List<Scenario> scenarios() {
    return Stream.of(Phase.values())
        .flatMap(
            phase -> Stream.of(new Scenario(phase, ""), new Scenario(phase, "NCCL_SHM_DISABLE=1")))
        .toList();
  }

  @TestFactory
  Stream<DynamicTest> everySurvivorReportsTheKilledRankWithItsHostAndPid() throws Exception {
    UniqueId id = UniqueId.create();
    try (ProcessRanks job =
            ProcessRanks.start(
                1,
                DeathDuringInitAndCloseTest.class,
                "runVictim",
                _ -> List.of("env", "ID=" + id));
        Communicator processes = Communicator.initRank(2, id, 0, ThreadRanks.CONFIG)) {
      List<Outcome> outcomes = startScenarios(processes, SURVIVORS);
      Thread.sleep(CONNECT_TIME);
      String victimDescription =
          "(pid " + job.process(0).destroyForcibly().pid() + " on " + HostInfo.name();
      return outcomes.stream()
          .map(
              outcome ->
                  DynamicTest.dynamicTest(
                      outcome.scenario + " on rank " + outcome.rank,
                      () -> assertNamesVictim(outcome, victimDescription)));
    }
  }

  private static void assertNamesVictim(Outcome outcome, String victimDescription)
      throws Exception {
    assertThat(outcome.thrown.get())
        .as("%s", outcome.scenario)
        .isInstanceOfSatisfying(
            RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(VICTIM))
        .hasMessageContainingAll("rank " + VICTIM, victimDescription);
  }

  static void runVictim() throws Exception {
    try (Communicator processes =
        Communicator.initRank(2, UniqueId.parse(System.getenv("ID")), VICTIM)) {
      startScenarios(processes, List.of(VICTIM)).getFirst().thrown.get();
    }
  }

  /** Starts the given ranks of every scenario, and waits until both processes have done so. */
  private static List<Outcome> startScenarios(Communicator processes, List<Integer> ranks)
      throws InterruptedException {
    List<Outcome> outcomes = new ArrayList<>();
    Semaphore started = new Semaphore(0);
    for (Scenario scenario : scenarios()) {
      UniqueId id = scenario.shareId(processes);
      for (int rank : ranks) {
        FutureTask<Throwable> task =
            new FutureTask<>(
                () -> catchThrowable(() -> scenario.runRank(id, rank, started::release)));
        Thread.ofPlatform().daemon().start(task);
        outcomes.add(new Outcome(scenario, rank, task));
      }
    }
    started.acquire(outcomes.size());
    processes.barrier();
    return outcomes;
  }
}
