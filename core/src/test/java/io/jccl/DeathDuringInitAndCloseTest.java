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
  private static final Duration TO_MEET = Duration.ofSeconds(1);

  private enum Moment {
    INIT,
    INIT_OF_ITS_OWN_ID,
    SPLIT,
    CLOSE
  }

  private record Scene(Moment moment, String settings) {
    UniqueId share(Communicator processes) {
      return ThreadRanks.sharedId(processes, moment == Moment.INIT_OF_ITS_OWN_ID ? VICTIM : 0);
    }

    /** Runs one rank of this scenario. Only the victim's death makes it end. */
    void play(UniqueId id, int rank, Runnable ready) {
      Config config = LoopbackMachines.config(settings);
      if (moment == Moment.INIT || moment == Moment.INIT_OF_ITS_OWN_ID) {
        ready.run();
        Communicator.initRank(4, id, rank, config).close(); // rank 3 never joins
        return;
      }
      Work pending;
      try (Communicator comm = Communicator.initRank(3, id, rank, config)) {
        ready.run();
        while (moment == Moment.SPLIT) {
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

  private record Outcome(Scene scene, int rank, Future<Throwable> thrown) {}

  private static List<Scene> scenes() {
    return Stream.of(Moment.values())
        .flatMap(m -> Stream.of(new Scene(m, ""), new Scene(m, "NCCL_SHM_DISABLE=1")))
        .toList();
  }

  @TestFactory
  Stream<DynamicTest> everySurvivorNamesTheRankItsHostAndItsPid() throws Exception {
    UniqueId id = UniqueId.create();
    try (ProcessRanks job =
            ProcessRanks.start(
                1,
                DeathDuringInitAndCloseTest.class,
                "runVictim",
                _ -> List.of("env", "ID=" + id));
        Communicator processes = Communicator.initRank(2, id, 0, ThreadRanks.CONFIG)) {
      List<Outcome> outcomes = start(processes, SURVIVORS);
      Thread.sleep(TO_MEET);
      String culprit = "(pid " + job.process(0).destroyForcibly().pid() + " on " + HostInfo.name();
      return outcomes.stream()
          .map(
              outcome ->
                  DynamicTest.dynamicTest(
                      outcome.scene + " on rank " + outcome.rank,
                      () -> assertNames(outcome, culprit)));
    }
  }

  private static void assertNames(Outcome outcome, String culprit) throws Exception {
    assertThat(outcome.thrown.get())
        .as("%s", outcome.scene)
        .isInstanceOfSatisfying(
            RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(VICTIM))
        .hasMessageContainingAll("rank " + VICTIM, culprit);
  }

  static void victim() throws Exception {
    try (Communicator processes =
        Communicator.initRank(2, UniqueId.parse(System.getenv("ID")), VICTIM)) {
      start(processes, List.of(VICTIM)).getFirst().thrown.get();
    }
  }

  /** Starts the given ranks of every scenario, and waits until both processes have done so. */
  private static List<Outcome> start(Communicator processes, List<Integer> ranks)
      throws InterruptedException {
    List<Outcome> outcomes = new ArrayList<>();
    Semaphore ready = new Semaphore(0);
    for (Scene scene : scenes()) {
      UniqueId id = scene.share(processes);
      for (int rank : ranks) {
        FutureTask<Throwable> part =
            new FutureTask<>(() -> catchThrowable(() -> scene.play(id, rank, ready::release)));
        Thread.ofPlatform().daemon().start(part);
        outcomes.add(new Outcome(scene, rank, part));
      }
    }
    ready.acquire(outcomes.size());
    processes.barrier();
    return outcomes;
  }
}
