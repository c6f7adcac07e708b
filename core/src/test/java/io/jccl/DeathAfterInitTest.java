package io.jccl;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.testing.ProcessRanks;
import java.io.IOException;
import java.io.InputStream;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that the last rank can recover when all other ranks die right after init over TCP. */
@Tag("slow")
class DeathAfterInitTest {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
  private static final String OVER_TCP = "NCCL_SHM_DISABLE=1";

  @ParameterizedTest
  @ValueSource(strings = {"dieAfterInit", "dieAfterSplit"})
  void lastRankCanShrinkWhenAllOthersDieRightAfterInit(String method) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(4, DeathAfterInitTest.class, method, _ -> List.of("env", OVER_TCP))) {
      assertThat(job.awaitSuccess(3)).contains("went on as rank 3, 1 in all");
    }
  }

  @Test
  void initSucceedsIfAPeersDeathIsSeenBeforeTheLastBootstrapReply() throws Exception {
    int rootPort = ClusterInitTest.findFreePorts(1);
    try (ServerSocket relay = new ServerSocket(0, 1, LOOPBACK);
        ProcessRanks job =
            ProcessRanks.start(
                2,
                DeathAfterInitTest.class,
                "dieAfterInit",
                rank ->
                    List.of(
                        "env",
                        OVER_TCP,
                        "NCCL_COMM_ID=127.0.0.1:"
                            + (rank == 0 ? rootPort : relay.getLocalPort())));
        Socket rank = relay.accept();
        Socket root = connectOnceListening(rootPort, job.process(0))) {
      Thread.startVirtualThread(
          new FutureTask<>(() -> rank.getInputStream().transferTo(root.getOutputStream())));
      forwardWithDelay(root.getInputStream(), rank, job.process(0));
      assertThat(job.awaitSuccess(1)).contains("went on as rank 1, 1 in all");
    }
  }

  private static Socket connectOnceListening(int port, Process listeningProcess) throws Exception {
    while (true) {
      try {
        return new Socket(LOOPBACK, port);
      } catch (ConnectException e) {
        assertThat(listeningProcess.waitFor(10, MILLISECONDS)).as("rank 0 has ended").isFalse();
      }
    }
  }

  /**
   * Forwards the bootstrap root's replies to the rank with a delay, so that the last reply arrives
   * just after the root's process has exited.
   */
  private static void forwardWithDelay(InputStream root, Socket rank, Process rootProcess)
      throws IOException, InterruptedException {
    byte[] bytes = new byte[1 << 16];
    for (int count; (count = root.read(bytes)) > 0; ) {
      if (rootProcess.waitFor(500, MILLISECONDS)) {
        Thread.sleep(100);
      }
      rank.getOutputStream().write(bytes, 0, count);
    }
  }

  static void dieAfterInit(Communicator comm) {
    if (comm.rank() < comm.size() - 1) {
      Runtime.getRuntime().halt(1);
    }
    assertThatThrownBy(comm::barrier).isInstanceOf(RankFailedException.class);
    try (Communicator shrunk = comm.shrink()) {
      IO.println("went on as rank " + shrunk.parentRank(0) + ", " + shrunk.size() + " in all");
    }
  }

  static void dieAfterSplit(Communicator parent) {
    try (Communicator comm = parent.split(0, parent.rank())) {
      dieAfterInit(comm);
    } catch (RankFailedException e) {
      dieAfterInit(parent); // a peer may die while this rank is still in the split's last barrier
    }
  }
}
