package io.jccl;

import static io.jccl.ClusterInitTest.assertAllReduceWorks;
import static java.util.concurrent.CompletableFuture.delayedExecutor;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.TestClock;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.ValueLayout;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests {@code shrink} and {@code grow}. */
class RecoveryTest {
  private static List<Integer> parentRanks(Communicator comm) {
    return IntStream.range(0, comm.size()).mapToObj(comm::parentRank).toList();
  }

  @ParameterizedTest
  @CsvSource({"aaaa, 0", "aaaa, 2", "abcd, 0", "abcd, 3", "abab, 1", "aaab, 3"})
  void shrinkAfterAnAbortKeepsRankOrderAndAllocatedBuffers(String layout, int abortingRank) {
    LoopbackMachines.run(
        layout,
        comm -> {
          Buffer kept = comm.allocate(DataType.INT32, 10_000);
          kept.segment().fill((byte) 1);
          if (comm.rank() == abortingRank) {
            comm.abort();
            return;
          }
          assertThatThrownBy(comm::barrier).isInstanceOf(RankFailedException.class);
          try (Communicator shrunk = comm.shrink()) {
            comm.close();
            assertThat(parentRanks(shrunk)).hasSize(3).isSorted().doesNotContain(abortingRank);
            shrunk.allReduce(kept, kept, ReduceOp.SUM);
            assertThat(kept.segment().toArray(ValueLayout.JAVA_INT)).containsOnly(0x03030303);
          }
          assertThatIllegalStateException().isThrownBy(kept::segment);
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"a", "aaa", "aba"})
  void repeatedShrinkOfAHealthyCommunicatorKeepsAllRanks(String layout) {
    LoopbackMachines.run(
        layout,
        comm -> {
          for (int i = 0; i < 3; i++) {
            try (Communicator copy = comm.shrink()) {
              assertThat(copy.size()).isEqualTo(comm.size());
              assertAllReduceWorks(copy);
            }
            assertAllReduceWorks(comm);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaa", "abc"})
  void parentProgressCountsTheCallsThatEachRankCompleted(String layout) {
    LoopbackMachines.run(
        layout,
        comm -> {
          long completed = 0;
          try {
            for (; completed < 100; completed++) {
              if (comm.rank() == 1 && completed == 5) {
                comm.abort();
              }
              assertAllReduceWorks(comm);
            }
          } catch (JcclException e) {
            try (Communicator successor = comm.shrink()) {
              long[] completedByRank = new long[3];
              successor.allGather(Buffer.of(new long[] {completed}), Buffer.of(completedByRank));
              assertThat(
                      LongStream.range(0, 3).map(r -> successor.parentProgress((int) r)).toArray())
                  .isEqualTo(completedByRank);
            }
          }
          assertThat(completed).isBetween(4L, 5L);
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaa", "abc"})
  void rankNamedByATimeoutIsExcludedAndItsOwnShrinkFails(String layout) {
    CountDownLatch survivorsDone = new CountDownLatch(2);
    LoopbackMachines.run(
        layout,
        "JCCL_TIMEOUT=1",
        comm -> {
          if (comm.rank() == 0) {
            survivorsDone.await();
            assertThatThrownBy(comm::shrink).hasMessageContaining("went on without it");
            return;
          }
          try (comm) {
            assertThatThrownBy(comm::barrier).isInstanceOf(JcclTimeoutException.class);
            try (Communicator shrunk = comm.shrink()) {
              assertThat(parentRanks(shrunk)).containsExactly(1, 2);
              assertAllReduceWorks(shrunk);
            }
          } finally {
            survivorsDone.countDown();
          }
        });
  }

  @Test
  void lateRankLearnsOfItsExclusionEvenIfItsLeaderIsAlsoLate() {
    CountDownLatch majorityDone = new CountDownLatch(3);
    CountDownLatch lateRankDone = new CountDownLatch(1);
    List<Communicator> ranks =
        Communicator.initAll(
            IntStream.range(0, 5)
                .mapToObj(
                    rank ->
                        LoopbackMachines.config(
                            "NCCL_HOSTID=" + rank + " JCCL_TIMEOUT=" + (rank < 2 ? "none" : "2")))
                .toList());
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        ranks,
        ThreadRanks.thenClose(
            comm -> {
              if (comm.rank() >= 2) {
                comm.shrink().close();
                majorityDone.countDown();
              } else if (comm.rank() == 1) {
                majorityDone.await();
                assertThatThrownBy(comm::shrink).hasMessageContaining("went on without it");
                lateRankDone.countDown();
              }
              lateRankDone.await();
            }));
  }

  @Test
  void timeoutsForAbsentLeadersRunConcurrently() {
    CountDownLatch survivorsDone = new CountDownLatch(7);
    LoopbackMachines.run(
        "aaaaaaaaaaaaa",
        "JCCL_TIMEOUT=2",
        comm -> {
          if (comm.rank() >= 6) {
            try (comm) {
              comm.abort();
              // Waiting for the six absent leaders in turn would take 18 s, so this interrupt
              // would end the shrink.
              CompletableFuture<Void> alarm =
                  CompletableFuture.runAsync(
                      Thread.currentThread()::interrupt, delayedExecutor(15, SECONDS));
              try (Communicator shrunk = comm.shrink()) {
                alarm.cancel(false);
                assertThat(shrunk.size()).isEqualTo(7);
              }
            } finally {
              survivorsDone.countDown();
            }
          }
          survivorsDone.await();
        });
  }

  @Test
  void shrinkWithoutAMajorityTimesOut() {
    List<Communicator> ranks = LoopbackMachines.open("aa", "JCCL_TIMEOUT=0.1");
    try (Communicator comm = ranks.get(0);
        Communicator _ = ranks.get(1)) {
      assertThatThrownBy(comm::shrink)
          .isInstanceOfSatisfying(
              JcclTimeoutException.class, e -> assertThat(e.ranks()).containsExactly(1))
          .hasMessageContaining("cannot go on without rank 1");
    }
  }

  @Test
  void abortEndsAWaitingShrink() throws Exception {
    List<Communicator> ranks = LoopbackMachines.open("aa", "");
    try (Communicator comm = ranks.get(0);
        Communicator _ = ranks.get(1)) {
      comm.abort();
      Throwable[] thrown = {null};
      Thread shrinking = Thread.ofPlatform().start(() -> thrown[0] = catchThrowable(comm::shrink));
      while (!shrinking.join(Duration.ofMillis(20))) {
        comm.abort();
      }
      assertThat(thrown[0]).hasMessageContaining("aborted");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaaa", "abab"})
  @Tag("slow")
  void survivorsRecoverWhenASecondRankDiesDuringShrink(String layout) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            4,
            RecoveryTest.class,
            "surviveTwoDeaths",
            rank -> List.of("env", "NCCL_HOSTID=" + layout.charAt(rank)))) {
      assertThat(List.of(job.awaitSuccess(2), job.awaitSuccess(3)))
          .allMatch(s -> s.contains("two left"));
    }
  }

  /** Rank 1 dies first. Rank 0, the leader, dies a moment after it has begun to shrink. */
  static void surviveTwoDeaths(Communicator original) throws Exception {
    if (original.rank() == 1) {
      assertAllReduceWorks(original);
      Runtime.getRuntime().halt(9);
    }
    for (Communicator comm = original; ; ) {
      try {
        assertAllReduceWorks(comm);
        if (comm.size() == 2) {
          comm.close();
          IO.println("two left");
          return;
        }
      } catch (RankFailedException e) {
        if (original.rank() == 0) {
          Thread.ofPlatform().start(RecoveryTest::dieSoon);
        }
        try (Communicator failed = comm) {
          comm = failed.shrink();
        }
      }
    }
  }

  private static void dieSoon() {
    LockSupport.parkNanos(30_000_000);
    Runtime.getRuntime().halt(9);
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaaa", "abcd", "aabb"})
  void growKeepsExistingRanksAndGivesJoiningRanksNoParentRank(String layout) {
    List<Communicator> existing = LoopbackMachines.open(layout.substring(0, 2), "");
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        4,
        rank -> {
          Config config = LoopbackMachines.config("NCCL_HOSTID=" + layout.charAt(rank));
          try (Communicator old = rank < 2 ? existing.get(rank) : null;
              Communicator successor =
                  rank < 2 ? old.grow(4, id) : Communicator.initRank(4, id, rank, config)) {
            assertThat(successor.rank()).isEqualTo(rank);
            assertThat(parentRanks(successor)).containsExactly(0, 1, -1, -1);
            assertAllReduceWorks(successor);
          }
        });
  }

  /**
   * The only existing rank closes right after the grow. The joining ranks cannot tell this from a
   * failed grow, after which that rank would continue in its old communicator.
   */
  @Test
  void joiningRanksCannotShrinkAloneBeforeTheirFirstCollective() {
    Communicator existing = LoopbackMachines.open("a", "").getFirst();
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        3,
        rank -> {
          if (rank == 0) {
            try (existing) {
              existing.grow(3, id).close();
            }
            return;
          }
          try (Communicator successor =
              Communicator.initRank(3, id, rank, LoopbackMachines.config("NCCL_HOSTID=" + rank))) {
            assertThatThrownBy(successor::shrink)
                .hasMessageContaining("only joining ranks are left");
          }
        });
  }

  @Test
  void failedGrowLeavesTheCommunicatorUsable() {
    UniqueId id = UniqueId.create();
    LoopbackMachines.run(
        "aa",
        "JCCL_TIMEOUT=2",
        comm -> {
          assertThatIllegalArgumentException().isThrownBy(() -> comm.grow(1, id));
          assertThatIllegalArgumentException().isThrownBy(() -> comm.grow(3, null));
          assertThatIllegalStateException().isThrownBy(() -> comm.parentProgress(0));
          assertThatThrownBy(() -> comm.grow(3, id)).isInstanceOf(JcclException.class);
          if (comm.rank() == 0) {
            comm.send(Buffer.of(new int[1]), 1);
          } else {
            TestClock.advanceMillis(
                1300); // longer than a rank has to repeat a call that was refused
            comm.recv(Buffer.of(new int[1]), 0);
          }
          assertAllReduceWorks(comm);
        });
  }
}
