package io.jccl.plugin;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that a plug-in's errors and the loss of a peer end every wait, and are named. */
@Timeout(60)
class PluginFailureTest {
  @TempDir Path folder;

  @Tag("slow")
  @ParameterizedTest
  @ValueSource(strings = {"listen", "connect", "test"})
  void errorIsNamedOnBothRanksAndShrinkRecovers(String function) throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder).fail(function)) {
      CyclicBarrier repaired = new CyclicBarrier(2, () -> plugin.fail(""));
      LoopbackMachines.run(
          "ab",
          plugin.setting(),
          comm -> {
            assertThatThrownBy(comm::barrier)
                .isInstanceOf(RankFailedException.class)
                .hasMessageContainingAll(
                    "cannot be reached through the network plug-in Mock: on mock",
                    function + " returned ncclSystemError (NET/Mock " + function + " was told");
            repaired.await();
            try (Communicator rest = comm.shrink()) {
              int[] ones = {1};
              rest.allReduce(Buffer.of(ones), Buffer.of(ones), SUM);
              assertThat(ones).containsExactly(2);
            }
          });
    }
  }

  @Test
  void connectionThatIsNeverMadeTimesOut() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder).set("never_connects", 1)) {
      List<Communicator> ranks = LoopbackMachines.open("ab", plugin.setting());
      assertThatThrownBy(
              () -> ranks.get(0).withTimeout(Duration.ofMillis(200)).send(Buffer.of(new int[1]), 1))
          .isInstanceOf(JcclTimeoutException.class);
      ranks.forEach(Communicator::abort);
      ranks.forEach(Communicator::close);
    }
  }

  @Test
  void rankThatHasClosedIsNamed() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      LoopbackMachines.run(
          "ab",
          plugin.setting(),
          comm -> {
            comm.barrier();
            if (comm.rank() == 0) {
              assertThatThrownBy(comm::barrier)
                  .isInstanceOf(RankFailedException.class)
                  .hasMessageContainingAll("rank 1", "closed");
            }
          });
      assertThat(plugin.get("aborts")).isZero();
    }
  }

  @Test
  @Tag("slow")
  void killedRankIsNamedAndTheOthersContinue() throws Exception {
    Path library = MockPlugin.write(folder.resolve("plugin.so"), 12);
    try (ProcessRanks job =
        ProcessRanks.start(
            3,
            getClass(),
            "reduceUntilRankTwoDies",
            rank ->
                List.of(
                    "env", "NCCL_HOSTID=" + rank, "NCCL_NET=Mock", "NCCL_NET_PLUGIN=" + library))) {
      job.awaitOutputOfAll("running");
      job.process(2).destroyForcibly();
      assertThat(job.awaitSuccess(0) + job.awaitSuccess(1)).doesNotContain("broken");
    }
  }

  static void reduceUntilRankTwoDies(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT32, 1 << 19);
    comm.allReduce(data, data, SUM);
    System.out.println("running");
    assertThatThrownBy(
            () -> {
              while (true) {
                comm.allReduce(data, data, SUM);
              }
            })
        .isInstanceOfSatisfying(
            RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(2));
    try (Communicator rest = comm.shrink()) {
      int[] ones = {1};
      rest.allReduce(Buffer.of(ones), Buffer.of(ones), SUM);
      assertThat(ones).containsExactly(2);
    }
  }
}
