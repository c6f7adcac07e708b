package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that mismatched calls throw, and that a waiting call ends on a peer's death or close, a
 * time-out, an abort or an interrupt.
 */
class FailureTest {
  /**
   * Two calls that do not match, each with the text that describes it in the exception. Rank 1
   * makes one call, and all other ranks make the other.
   */
  record Mismatch(
      String majorityText,
      Consumer<Communicator> majorityCall,
      String rankOneText,
      Consumer<Communicator> rankOneCall) {
    @Override
    public String toString() {
      return majorityText + " against " + rankOneText;
    }
  }

  static Stream<Mismatch> mismatches() {
    String sum = "allReduce(1000 x FLOAT32, SUM)";
    return Stream.of(
        new Mismatch(sum, c -> sum(c, 1000), "allReduce(1001 x FLOAT32, SUM)", c -> sum(c, 1001)),
        new Mismatch("(0 x FLOAT32", c -> sum(c, 0), "(1 x FLOAT32", c -> sum(c, 1)),
        new Mismatch("(1 x FLOAT32", c -> sum(c, 1), "(900000 x", c -> sum(c, 900_000)),
        new Mismatch(sum, c -> sum(c, 1000), "barrier()", Communicator::barrier),
        new Mismatch(
            sum,
            c -> sum(c, 1000),
            "(1000 x INT32, SUM)",
            c -> c.allReduce(ints(1000), ints(1000), ReduceOp.SUM)),
        new Mismatch(
            "SUM",
            c -> c.allReduce(ints(4), ints(4), ReduceOp.SUM),
            "MAX",
            c -> c.allReduce(ints(4), ints(4), ReduceOp.MAX)),
        new Mismatch(
            "broadcast(4 x INT32, root 0)",
            c -> c.broadcast(ints(4), ints(4), 0),
            "broadcast(4 x INT32, root 1)",
            c -> c.broadcast(ints(4), ints(4), 1)),
        new Mismatch(
            sum, c -> sum(c, 1000), "allToAll(1 x INT32", c -> c.allToAll(ints(3), ints(3))),
        new Mismatch(
            "send(2 x INT32)",
            c -> c.allToAll(parts(2, 2, 2), parts(2, 2, 2)),
            "recv(3 x INT32)",
            c -> c.allToAll(parts(2, 2, 2), parts(3, 2, 2))));
  }

  @ParameterizedTest
  @MethodSource("mismatches")
  void mismatchIsReportedOnEveryRankWithBothCalls(Mismatch mismatch) {
    ThreadRanks.run(3, comm -> assertMismatchReported(comm, mismatch));
  }

  @ParameterizedTest
  @ValueSource(strings = {"abc", "aab", "aba"})
  void mismatchesAreReportedAcrossMachines(String layout) {
    mismatches()
        .forEach(
            mismatch ->
                LoopbackMachines.run(layout, comm -> assertMismatchReported(comm, mismatch)));
  }

  @Test
  void mismatchesAreReportedAmongProcesses() throws Exception {
    ProcessRanks.run(3, FailureTest.class, "checkAllMismatches");
  }

  static void checkAllMismatches() {
    for (Mismatch mismatch : mismatches().toList()) {
      try (Communicator comm = Communicator.fromEnvironment()) {
        assertMismatchReported(comm, mismatch);
      }
    }
  }

  private static void assertMismatchReported(Communicator comm, Mismatch mismatch) {
    assertThatExceptionOfType(MismatchException.class)
        .isThrownBy(
            () -> (comm.rank() == 1 ? mismatch.rankOneCall : mismatch.majorityCall).accept(comm))
        .withMessageContainingAll(mismatch.majorityText, mismatch.rankOneText, "rank 1")
        .matches(e -> e.code() == 5);
    assertThatThrownBy(comm::barrier).isInstanceOf(MismatchException.class);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1000, 100_000})
  void sendAndRecvOfDifferentLengthsAreAMismatch(int count) {
    ThreadRanks.run(
        2,
        comm ->
            assertThatExceptionOfType(MismatchException.class)
                .isThrownBy(
                    () -> {
                      if (comm.rank() == 0) {
                        comm.send(ints(count), 1);
                      } else {
                        comm.recv(ints(count + 1), 0);
                      }
                      comm.barrier();
                    })
                .withMessageContainingAll("send(" + count + " x", "recv(" + (count + 1) + " x"));
  }

  @ParameterizedTest
  @CsvSource({
    "loopOnArrays,aaa",
    "loopOnSharedMemory,aaa",
    "waitForTransfer,aaa",
    "loopOnArrays,abc",
    "loopOnSharedMemory,abb",
    "waitForTransfer,aba"
  })
  void survivorsReportAKilledRankWithItsPid(String method, String layout) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            3,
            FailureTest.class,
            method,
            rank -> List.of("env", "NCCL_HOSTID=" + layout.charAt(rank)))) {

      job.awaitOutput(1, "running");
      job.process(1).destroyForcibly();
      String expected = "[1] rank 1 (pid " + job.process(1).pid();
      assertThat(job.awaitSuccess(0)).contains(expected);
      assertThat(job.awaitSuccess(2)).contains(expected);
    }
  }

  static void loopOnArrays(Communicator comm) {
    repeatUntilFailure(comm, () -> sum(comm, 100_000));
  }

  static void loopOnSharedMemory(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT32, 1_000_000);
    repeatUntilFailure(comm, () -> comm.allReduce(data, data, ReduceOp.SUM));
  }

  static void waitForTransfer(Communicator comm) {
    repeatUntilFailure(comm, () -> comm.recv(ints(1), (comm.rank() + 1) % 3));
  }

  private static void repeatUntilFailure(Communicator comm, Runnable call) {
    try {
      comm.barrier();
      System.out.println("running");
      while (true) {
        call.run();
      }
    } catch (RankFailedException e) {
      System.out.println(e.ranks() + " " + e.getMessage());
    }
  }

  @Test
  void closedPeerFailsOnlyTheCallsThatNeedIt() throws Exception {
    ThreadRanks.run(3, FailureTest::continueAfterRankTwoCloses);
    LoopbackMachines.run("abc", FailureTest::continueAfterRankTwoCloses);
    ProcessRanks.run(3, FailureTest.class, "continueAfterRankTwoCloses");
  }

  static void continueAfterRankTwoCloses(Communicator comm) throws Exception {
    try (Communicator pair = comm.split(comm.rank() == 2 ? -1 : 0, 0)) {
      if (comm.rank() == 2) {
        return;
      }
      if (comm.rank() == 0) {
        Thread.sleep(200);
        comm.send(ints(1), 1);
        comm.recv(ints(1), 1);
      } else {
        comm.recv(ints(1), 0);
        comm.send(ints(1), 0);
      }
      // The next call fails the communicator, so both ranks must first have ended their transfers.
      pair.barrier();
    }
    assertThatExceptionOfType(RankFailedException.class)
        .isThrownBy(comm::barrier)
        .withMessageContaining("closed its communicator")
        .matches(e -> e.ranks().equals(List.of(2)) && e.code() == 6);
  }

  @Test
  void shortSendToAClosedRankFails() {
    List<Communicator> comms = Communicator.initAll(2);
    comms.get(1).close();
    try (Communicator comm = comms.get(0)) {
      assertThatThrownBy(() -> comm.send(ints(1), 1)).isInstanceOf(RankFailedException.class);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaa", "abc"})
  void timeoutNamesTheCallAndTheMissingRank(String layout) {
    CountDownLatch timedOut = new CountDownLatch(2);
    LoopbackMachines.run(
        layout,
        "JCCL_TIMEOUT=2",
        comm -> {
          if (comm.rank() != 1) {
            Throwable thrown = catchThrowable(() -> sum(comm, 5));
            timedOut.countDown();
            assertThat(thrown)
                .isInstanceOf(JcclTimeoutException.class)
                .hasMessageContainingAll("allReduce(5 x FLOAT32, SUM)", "2 s", "JCCL_TIMEOUT")
                .hasMessageMatching(".*for (rank 1|ranks \\[(0, 1|1, 2)\\]).*");
          }
          timedOut.await();
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aaa", "abc", "aba"})
  void abortEndsWaitingCallsOnTheRankAndItsPeers(String layout) {
    List<Communicator> comms = LoopbackMachines.open(layout, "");
    ThreadRanks.runThreads(
        3,
        rank -> {
          if (rank == 2) {
            Thread.sleep(50);
            comms.get(0).abort();
          } else {
            assertThatThrownBy(comms.get(rank)::barrier)
                .isExactlyInstanceOf(rank == 0 ? JcclException.class : RankFailedException.class)
                .hasMessageContaining("aborted");
          }
        });
    comms.forEach(Communicator::close);
    comms.forEach(Communicator::abort); // harmless once closed
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void interruptAbortsTheCommunicatorAndKeepsTheInterruptStatus(boolean isSubmitted) {
    List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
    try (Communicator comm = comms.get(0);
        Communicator peer = comms.get(1)) {
      Runnable wait = isSubmitted ? comm.submit(Collectives::barrier)::await : comm::barrier;
      Thread waiter = Thread.currentThread();
      Thread.startVirtualThread(
          () -> {
            LockSupport.parkNanos(50_000_000);
            waiter.interrupt();
          });
      assertThatThrownBy(wait::run)
          .isInstanceOf(JcclException.class)
          .hasMessageContaining("interrupted");
      assertThat(Thread.interrupted()).isTrue();
      assertThatThrownBy(() -> peer.recv(ints(1), 0)).isInstanceOf(RankFailedException.class);
    }
  }

  @Test
  void zeroCopyRecvFailsIfTheSenderHasAborted() throws Exception {
    List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
    try (Communicator owner = comms.get(0);
        Communicator reader = comms.get(1)) {
      Work ownersWork = owner.submit(calls -> calls.send(ints(100_000), 1));
      assertThat(ownersWork.await(Duration.ofMillis(100))).isFalse();
      owner.abort();
      assertThatThrownBy(() -> reader.recv(ints(100_000), 0))
          .isInstanceOf(RankFailedException.class);
    }
  }

  @Test
  void zeroCopyBroadcastFailsIfTheRootHasAborted() throws Exception {
    List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
    try (Communicator owner = comms.get(0);
        Communicator reader = comms.get(1)) {
      int[] data = new int[100_000];
      Work ownersWork = owner.submit(calls -> calls.broadcast(Buffer.of(data), Buffer.of(data), 0));
      assertThat(ownersWork.await(Duration.ofMillis(100))).isFalse();
      owner.abort();
      assertThatThrownBy(() -> reader.broadcast(null, ints(100_000), 0))
          .isInstanceOf(RankFailedException.class);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void ranksThatCloseWithUnmatchedReceivesFailInsteadOfHanging(String layout) {
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        LoopbackMachines.open(layout, "JCCL_TIMEOUT=600"),
        comm -> {
          Work receive = comm.submit(calls -> calls.recv(ints(1), 1 - comm.rank()));
          assertThatThrownBy(comm::close)
              .isInstanceOf(RankFailedException.class)
              .hasMessageContaining("closing its communicator");
          assertThatThrownBy(receive::await).isInstanceOf(RankFailedException.class);
        });
  }

  @Test
  void closeIsRefusedWhileAnotherThreadIsInSplit() {
    List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
    ThreadRanks.runThreads(
        3,
        thread -> {
          if (thread < 2) {
            Thread.sleep(thread * 500L);
            comms.get(thread).split(0, 0).close();
          } else {
            Thread.sleep(200);
            assertThatThrownBy(comms.get(0)::close).hasMessageContaining("one thread at a time");
          }
        });
    comms.forEach(Communicator::close);
  }

  private static void sum(Communicator comm, int count) {
    Buffer data = Buffer.of(new float[count]);
    comm.allReduce(data, data, ReduceOp.SUM);
  }

  private static Buffer ints(int count) {
    return Buffer.of(new int[count]);
  }

  private static List<Buffer> parts(int a, int b, int c) {
    return List.of(ints(a), ints(b), ints(c));
  }
}
