package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import io.jccl.wait.Polling;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests what the peers of a rank see when it dies, exits or aborts, and what close reports. */
class PeerExitTest {
  @ParameterizedTest
  @CsvSource({"aa,true", "ab,true", "aa,false"})
  void checkReportsAKilledPeerWithNoCallPending(String layout, boolean forcibly) throws Exception {
    try (ProcessRanks job = start(layout, "checkUntilFailure")) {
      job.awaitOutputOfAll("ready");
      if (forcibly) {
        job.process(1).destroyForcibly();
      } else {
        job.process(1).destroy();
      }
      assertThat(job.awaitSuccess(0)).contains("[1] rank 1 (pid " + job.process(1).pid());
    }
  }

  static void checkUntilFailure(Communicator comm) {
    comm.barrier();
    IO.println("ready");
    Polling.until(() -> catchThrowable(comm::check) != null);
    RankFailedException death = catchThrowableOfType(RankFailedException.class, comm::check);
    IO.println(death.ranks() + " " + death.getMessage());
  }

  @ParameterizedTest
  @CsvSource({"aa,broadcast", "ab,broadcast", "aa,submit", "aa,recv", "ab,recv"})
  void callThatStartsAfterAPeerHasFailedAlsoFails(String layout, String call) {
    CountDownLatch failed = new CountDownLatch(1);
    LoopbackMachines.run(
        layout,
        comm -> {
          Consumer<Collectives> broadcast = calls -> calls.broadcast(oneInt(), oneInt(), 0);
          if (comm.rank() == 1) {
            comm.send(oneInt(), 0);
            assertThatThrownBy(() -> broadcast.accept(comm.withTimeout(Duration.ofMillis(200))))
                .isInstanceOf(JcclTimeoutException.class);
            failed.countDown();
            return;
          }
          failed.await();
          Thread.sleep(layout.equals("aa") ? 0 : 1000);
          assertThatThrownBy(
                  switch (call) {
                    case "broadcast" -> () -> broadcast.accept(comm);
                    case "submit" -> () -> comm.submit(broadcast);
                    default -> () -> comm.recv(oneInt(), 1);
                  })
              .isInstanceOf(JcclTimeoutException.class);
        });
  }

  @ParameterizedTest
  @CsvSource({"aaa,exit", "abc,exit", "aaa,abort", "abc,abort", "aba,abortAndExit"})
  @Tag("slow")
  void rankThatExitsOrAbortsFailsOnlyTheCallsThatStillNeedIt(String layout, String method)
      throws Exception {
    try (ProcessRanks job = start(layout, method)) {
      for (int rank = 0; rank < 2; rank++) {
        assertThat(job.awaitSuccess(rank))
            .containsPattern("\\[2] rank 2 .*" + method.substring(0, 4));
      }
      assertThat(job.awaitSuccess(2)).doesNotContain("abort", "flight");
    }
  }

  static void exit(Communicator comm) throws Exception {
    continueAfterRankTwoLeaves(comm, () -> System.exit(0));
  }

  static void abort(Communicator comm) throws Exception {
    continueAfterRankTwoLeaves(
        comm,
        () -> {
          comm.abort();
          Polling.sleep(Duration.ofSeconds(3).toNanos());
        });
  }

  static void abortAndExit(Communicator comm) throws Exception {
    continueAfterRankTwoLeaves(
        comm,
        () -> {
          comm.abort();
          System.exit(0);
        });
  }

  private static void continueAfterRankTwoLeaves(Communicator comm, Runnable leave)
      throws Exception {
    Communicator pair = comm.split(comm.rank() == 2 ? -1 : 0, 0);
    if (comm.rank() == 2) {
      comm.send(Buffer.of(new int[] {42}), 0);
      leave.run();
      return;
    }
    int[] data = {0};
    if (comm.rank() == 0) {
      Thread.sleep(1500);
      comm.check();
      comm.recv(Buffer.of(data), 2);
      comm.send(Buffer.of(data), 1);
      comm.recv(Buffer.of(data), 1);
    } else {
      comm.recv(Buffer.of(data), 0);
      comm.send(Buffer.of(data), 0);
    }
    assertThat(data).containsExactly(42);
    // The next call fails the communicator, so both ranks must first have ended their transfers.
    pair.barrier();
    pair.close();
    RankFailedException failure = catchThrowableOfType(RankFailedException.class, comm::barrier);
    IO.println(failure.ranks() + " " + failure.getMessage());
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void shortSendToARankThatHasAbortedFails(String layout) throws Exception {
    List<Communicator> comms = LoopbackMachines.open(layout, "");
    try (Communicator comm = comms.get(0);
        Communicator peer = comms.get(1)) {
      peer.abort();
      Thread.sleep(layout.equals("aa") ? 0 : 1000);
      assertThatThrownBy(() -> comm.send(oneInt(), 1)).hasMessageContaining("aborted");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"ignore", "poll", "await", "future", "check", "call", "abort"})
  void closeReportsFailedWorkUnlessTheProgramHasSeenTheFailure(String action) {
    List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
    Communicator comm = comms.get(0);
    Work work = comm.submit(Collectives::barrier);
    comms.get(1).close();
    if (!action.equals("ignore")) {
      Polling.until(work::isDone);
    }
    switch (action) {
      case "await" -> assertThatThrownBy(work::await).hasMessageContaining("rank 1");
      case "future" -> assertThat(work.toCompletableFuture()).isCompletedExceptionally();
      case "check" -> assertThatThrownBy(comm::check).hasMessageContaining("rank 1");
      case "call" -> assertThatThrownBy(comm::barrier).hasMessageContaining("rank 1");
      case "abort" -> comm.abort();
      default -> assertThatThrownBy(comm::close).isInstanceOf(RankFailedException.class);
    }
    comm.close();
    assertThatThrownBy(comm::check).hasMessageContaining("the communicator is closed");
  }

  private static ProcessRanks start(String layout, String method) throws Exception {
    return ProcessRanks.start(
        layout.length(),
        PeerExitTest.class,
        method,
        rank -> List.of("env", "NCCL_HOSTID=" + layout.charAt(rank)));
  }

  private static Buffer oneInt() {
    return Buffer.of(new int[1]);
  }
}
