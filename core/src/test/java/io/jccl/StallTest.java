package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.TestClock;
import io.jccl.testing.ThreadRanks;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests how ranks that are late, stopped or deadlocked are reported. */
class StallTest {
  private static Buffer ints(int count) {
    return Buffer.of(new int[count]);
  }

  private static void sum(Communicator comm, int count) {
    comm.allReduce(ints(count), ints(count), ReduceOp.SUM);
  }

  /** Runs {@code body} for all layouts concurrently, which saves time because it mostly waits. */
  private static void runOnEachLayout(List<String> layouts, ThreadRanks.Body<String> body) {
    ThreadRanks.runConcurrently(Thread.ofPlatform(), layouts, body);
  }

  @Test
  void timeoutNamesEveryStragglerAndNoRankThatIsOnlyWaiting() {
    runOnEachLayout(
        List.of("aaaaaa", "abcdef", "aabbcc"),
        layout -> {
          CountDownLatch timedOut = new CountDownLatch(4);
          LoopbackMachines.run(
              layout,
              "JCCL_TIMEOUT=3 NCCL_ALGO=Ring",
              comm -> {
                sum(comm, 7);
                if (comm.rank() == 2 || comm.rank() == 3) {
                  timedOut.await();
                  return;
                }
                JcclTimeoutException timeout =
                    catchThrowableOfType(
                        JcclTimeoutException.class,
                        () -> {
                          try {
                            if (comm.rank() == 5) {
                              comm.recv(ints(1), 3);
                            }
                            sum(comm, 100_000);
                          } finally {
                            timedOut.countDown();
                          }
                        });
                assertThat(timeout.ranks()).contains(3).isSubsetOf(2, 3);
                assertThat(timeout.ranks().contains(2) || timeout.getMessage().startsWith("rank 5"))
                    .isTrue();
                assertThat(timeout.getMessage())
                    .containsPattern("Rank 3 \\(pid \\d+ on \\S+\\) has not arrived")
                    .contains("its last call was collective #1, allReduce(7 x INT32, SUM)");
                timedOut.await();
              });
        });
  }

  @Test
  void rankWithOnlyASubmittedReceiveIsStillAStraggler() {
    CountDownLatch timedOut = new CountDownLatch(2);
    LoopbackMachines.run(
        "aaa",
        "JCCL_TIMEOUT=2",
        comm -> {
          if (comm.rank() == 1) {
            TestClock.advanceMillis(700); // so that the barrier's time-out comes first
            Work receive = comm.submit(calls -> calls.recv(ints(1), 2));
            timedOut.await();
            assertThatThrownBy(receive::await).isInstanceOf(JcclTimeoutException.class);
          } else {
            JcclTimeoutException timeout =
                catchThrowableOfType(JcclTimeoutException.class, comm::barrier);
            timedOut.countDown();
            assertThat(timeout.ranks()).containsExactly(1);
          }
          timedOut.await();
        });
  }

  @Test
  void senderAwaitedByAStragglersSubmittedReceiveIsNotBlamed() {
    CountDownLatch timedOut = new CountDownLatch(1);
    LoopbackMachines.run(
        "aaa",
        "",
        comm -> {
          if (comm.rank() == 0) {
            Collectives shortTimeout = comm.withTimeout(Duration.ofSeconds(2));
            Throwable thrown = catchThrowable(shortTimeout::barrier);
            timedOut.countDown();
            assertThat(thrown)
                .isInstanceOfSatisfying(
                    JcclTimeoutException.class,
                    timeout -> assertThat(timeout.ranks()).containsExactly(1));
          } else {
            Work work =
                comm.rank() == 1
                    ? comm.submit(calls -> calls.recv(ints(1), 2))
                    : comm.submit(Collectives::barrier);
            timedOut.await();
            assertThatThrownBy(work::await).isInstanceOf(JcclTimeoutException.class);
          }
        });
  }

  @Test
  @Tag("slow")
  void stoppedProcessGetsOneWarningThenIsNamedAndExcluded() {
    runOnEachLayout(
        List.of("aaa", "abc"),
        layout -> {
          try (ProcessRanks job =
              ProcessRanks.start(
                  3,
                  StallTest.class,
                  "shrinkAfterRankOneIsStopped",
                  rank -> List.of("env", "NCCL_HOSTID=" + layout.charAt(rank)))) {
            job.awaitOutput(1, "ready");
            long pid = job.process(1).pid();
            assertThat(new ProcessBuilder("sh", "-c", "kill -STOP " + pid).start().waitFor())
                .isZero();
            List<String> printed = List.of(job.awaitSuccess(0), job.awaitSuccess(2));
            assertThat(printed)
                .allSatisfy(
                    text ->
                        assertThat(text)
                            .containsPattern(
                                "failed: .*Rank 1 \\(pid " + pid + " .* does not answer")
                            .contains("last known call was collective #1", "2 ranks go on"));
            assertThat(String.join("", printed)).containsOnlyOnce("has waited 1.5 s for rank 1");
          }
        });
  }

  static void shrinkAfterRankOneIsStopped(Communicator world) throws Exception {
    UniqueId id = ThreadRanks.sharedId(world, 0);
    Config shortTimeout = LoopbackMachines.config("JCCL_TIMEOUT=3");
    try (Communicator comm = Communicator.initRank(3, id, world.rank(), shortTimeout)) {
      sum(comm, 1);
      if (comm.rank() == 1) {
        IO.println("ready");
        Thread.sleep(100_000);
      }
      IO.println("failed: " + catchThrowableOfType(JcclTimeoutException.class, comm::barrier));
      try (Communicator shrunk = comm.shrink()) {
        sum(shrunk, 1);
        IO.println(shrunk.size() + " ranks go on");
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"recv", "send", "collective"})
  void deadlockOfBlockingCallsIsReportedAsAMismatch(String call) {
    runOnEachLayout(
        List.of("aaaa", "abcd", "abba"),
        layout ->
            LoopbackMachines.run(
                layout,
                comm -> {
                  int next = (comm.rank() + 1) % 3;
                  assertThatThrownBy(
                          () -> {
                            if (comm.rank() == 3 || (call.equals("collective") && next == 0)) {
                              comm.barrier();
                            } else if (call.equals("send")) {
                              comm.send(ints(4_000_000), next);
                            } else {
                              comm.recv(ints(5), next);
                            }
                          })
                      .isInstanceOf(MismatchException.class)
                      .hasMessageContainingAll(
                          "ranks wait for each other",
                          call.equals("send")
                              ? "rank 1 waits in send(4000000 x INT32, rank 2) for rank 2"
                              : "rank 1 waits in recv(5 x INT32, rank 2) for rank 2");
                }));
  }

  @Test
  void longChainOfWaitsIsNotReportedAsADeadlock() {
    runOnEachLayout(
        List.of("aaaa", "abcd"),
        layout ->
            LoopbackMachines.run(
                layout,
                comm -> {
                  // Each rank waits for the previous one, and rank 0 is slow. Each rank also has a
                  // submitted receive from the next one.
                  int rank = comm.rank();
                  Work receive = comm.submit(calls -> calls.recv(ints(1), (rank + 1) % 4));
                  if (rank == 0) {
                    TestClock.advanceMillis(3000);
                  } else {
                    comm.recv(ints(1), rank - 1);
                  }
                  if (rank < 3) {
                    comm.send(ints(1), rank + 1);
                  }
                  comm.send(Buffer.of(new int[1]), (rank + 3) % 4);
                  receive.await();
                  comm.barrier();
                  assertThat(receive.isDone()).isTrue();
                }));
  }
}
