package io.jccl.rdma;

import static io.jccl.rdma.FakeVerbs.get;
import static io.jccl.rdma.FakeVerbs.set;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.ReduceOp;
import io.jccl.Work;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Checks failures on RDMA links. After each scenario, no memory may be left registered. */
class LinkFailureTest {
  private static final int REMOTE_ACCESS_ERROR = 10;
  private static final String RDMA = "NCCL_NET=IB";

  @TestFactory
  Stream<DynamicTest> onFakeVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.run(getClass(), folder);
  }

  private static void sum(Communicator comm, Buffer data) {
    data.segment().fill((byte) 1);
    comm.allReduce(data, data, ReduceOp.SUM);
    assertThat(data.segment().get(JAVA_INT, 0)).isEqualTo(0x01010101 * comm.size());
  }

  /**
   * Checks that all three ranks fail with these words after rank 0's fault, and can then shrink.
   */
  private static void assertFailsAndShrinks(String settings, Runnable fault, String... words) {
    LoopbackMachines.run(
        "abc",
        settings,
        comm -> {
          Buffer data = comm.allocate(DataType.INT32, 100_000);
          assertThatThrownBy(
                  () -> {
                    for (int i = 0; i < 1000; i++) {
                      sum(comm, data);
                      if (i == 1 && comm.rank() == 0) {
                        fault.run();
                      }
                    }
                  })
              .isInstanceOf(JcclException.class)
              .hasMessageContainingAll(words);
          try (Communicator rest = comm.shrink()) {
            assertThat(rest.size()).isEqualTo(3);
            sum(rest, data);
          }
        });
  }

  @Scenario
  static void completionErrorNamesTheRankThePortAndTheStatus() {
    assertFailsAndShrinks(
        RDMA,
        () -> set("failing_status", REMOTE_ACCESS_ERROR),
        "cannot be reached by RDMA from rank",
        "on roce0 port 1: remote access error (status 10");
  }

  @Scenario
  static void portThatGoesDownIsNamedAndShrinkFallsBack() {
    assertFailsAndShrinks(
        "", () -> FakeVerbs.call("unplug", 0), "roce0 port 1 has gone down (port error)");
  }

  @Scenario
  static void portThatGoesDownWakesARankThatOnlyWaits() throws Exception {
    List<Communicator> ranks = connected();
    Work waiting = ranks.get(1).submit(calls -> calls.recv(Buffer.of(new int[1]), 0));
    FakeVerbs.call("unplug", 0);
    assertThatThrownBy(waiting::await)
        .hasMessageContaining("rank 1 has lost its RDMA link to rank 0");
    ranks.forEach(Communicator::close);
  }

  /** Returns two ranks with a link for transfers from 0 to 1. */
  private static List<Communicator> connected() {
    List<Communicator> ranks = LoopbackMachines.open("ab", RDMA);
    ranks.get(0).send(Buffer.of(new int[1]), 1);
    ranks.get(1).recv(Buffer.of(new int[1]), 0);
    return ranks;
  }

  @Scenario
  static void shortSendNeedsNoCallAndOutlivesItsSender() {
    List<Communicator> ranks = LoopbackMachines.open("ab", RDMA);
    ranks.get(0).send(Buffer.of(new int[] {42}), 1);
    ranks.get(0).close();
    try (Communicator receiver = ranks.get(1)) {
      int[] got = {0};
      receiver.recv(Buffer.of(got), 0);
      assertThat(got).containsExactly(42);
      assertThatThrownBy(() -> receiver.recv(Buffer.of(got), 0))
          .isInstanceOf(RankFailedException.class)
          .hasMessageContainingAll("rank 0 (pid", "closed", "roce0 port 1");
    }
  }

  @Scenario
  static void bufferOfAFailedCallIsNoLongerWrittenTo() throws Exception {
    List<Communicator> ranks = connected();
    Buffer from = ranks.get(0).allocate(DataType.INT32, 1 << 20);
    Buffer into = ranks.get(1).allocate(DataType.INT32, 1 << 20);
    from.segment().fill((byte) 1);
    set("delay_micros", 20_000);
    FakeVerbs.watch(from.segment(), into.segment());
    Work send = ranks.get(0).submit(calls -> calls.send(from, 1));
    Work receive = ranks.get(1).submit(calls -> calls.recv(into, 0));
    while (get("target_bytes") == 0) {
      Thread.sleep(1);
    }
    ranks.get(1).abort();
    assertThatThrownBy(receive::await).isInstanceOf(JcclException.class);
    long written = get("target_bytes");
    assertThatThrownBy(send::await).isInstanceOf(RankFailedException.class);
    Thread.sleep(100);
    assertThat(get("target_bytes")).isEqualTo(written);
    ThreadRanks.runConcurrently(Thread.ofPlatform(), ranks, Communicator::close);
  }

  @Scenario
  static void rankThatWaitsSleepsUntilItsAdapterWakesIt() throws Exception {
    List<Communicator> ranks = connected();
    Work receive = ranks.get(1).submit(calls -> calls.recv(Buffer.of(new int[1]), 0));
    for (long before = get("arms"); get("arms") < before + 3; ) {
      Thread.sleep(1);
    }
    ranks.get(0).send(Buffer.of(new int[1]), 1);
    receive.await();
    assertThat(get("events")).isPositive();
    ThreadRanks.runConcurrently(Thread.ofPlatform(), ranks, Communicator::close);
  }
}
