package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.TestClock;
import io.jccl.testing.ThreadRanks;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests the warning about a cycle of waits that another thread could still break, and that is
 * therefore not a failure.
 */
class WaitCycleTest {
  private static final String CYCLE_WARNING = "ranks wait for each other in a cycle";

  @ParameterizedTest
  @ValueSource(strings = {"aaa", "abc"})
  void cycleOfSubmittedReceivesIsReportedAndAnotherThreadCanBreakIt(String layout) {
    CountDownLatch reported = new CountDownLatch(3);
    Consumer<String> listener =
        text -> {
          if (text.contains(CYCLE_WARNING)
              && text.contains("waits in recv(1 x INT32, rank 0) for rank 0")) {
            reported.countDown();
          }
        };
    int[] received = new int[3];
    Log.withWarningListener(
        listener,
        () -> {
          LoopbackMachines.run(
              layout,
              comm -> {
                int rank = comm.rank();
                Buffer ownElement = Buffer.of(received).slice(rank, 1);
                Work work = comm.submit(calls -> calls.recv(ownElement, (rank + 1) % 3));
                ThreadRanks.runThreads(
                    2,
                    thread -> {
                      if (thread == 0) {
                        work.await();
                      } else {
                        reported.await();
                        comm.send(Buffer.of(new int[] {rank}), (rank + 2) % 3);
                      }
                    });
              });
          return null;
        });
    assertThat(received).containsExactly(1, 2, 0);
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaa", "abc"})
  @Tag("slow")
  void cycleAcrossThreeProcessesAndCommunicatorsIsReported(String layout) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            3,
            WaitCycleTest.class,
            "waitInPairs",
            rank -> List.of("env", "NCCL_HOSTID=" + layout.charAt(rank)))) {
      for (int rank = 0; rank < 3; rank++) {
        job.awaitOutput(rank, CYCLE_WARNING);
        job.awaitOutput(
            rank, "(pid " + job.process((rank + 2) % 3).pid() + ") waits in collective");
      }
    }
  }

  static void waitInPairs(Communicator world) {
    List<Communicator> pairs = new ArrayList<>();
    for (int leftOut = 0; leftOut < 3; leftOut++) {
      pairs.add(world.split(world.rank() == leftOut ? -1 : 0, 0));
    }
    pairs.get((world.rank() + 1) % 3).barrier();
  }

  @Test
  void callsOnTwoCommunicatorsInOppositeOrderAreReportedAsACycle() {
    List<String> warnings =
        TimeoutTest.collectStallWarnings(
            "aa",
            "JCCL_TIMEOUT=5",
            first -> {
              try (Communicator second = first.split(0, 0)) {
                assertThatThrownBy((first.rank() == 0 ? first : second)::barrier)
                    .isInstanceOf(JcclException.class);
              }
            });
    assertThat(warnings).anyMatch(text -> text.contains(CYCLE_WARNING));
  }

  @Test
  void stragglersAndEarlyReceivesAreNotReportedAsACycle() {
    List<String> warnings =
        TimeoutTest.collectStallWarnings(
            "aaaa",
            "",
            world -> {
              try (Communicator row = world.split(world.rank() / 2, 0);
                  Communicator column = world.split(world.rank() % 2, 0)) {
                row.barrier();
                column.barrier();
                int peer = world.rank() ^ 3;
                Work early = world.submit(calls -> calls.recv(Buffer.of(new int[1]), peer));
                TestClock.advanceMillis(world.rank() % 3 == 0 ? 3500 : 0);
                row.barrier();
                column.barrier();
                world.send(Buffer.of(new int[1]), peer);
                early.await();
              }
            });
    assertThat(warnings).isEmpty();
  }
}
