package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.rdma.FakeVerbs;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Checks that calls are correct over RDMA links, however late an adapter does its work. */
class RdmaCollectivesTest {
  private static final String RDMA = "NCCL_NET=IB ";

  @TestFactory
  Stream<DynamicTest> scenariosOnFakeVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.run(getClass(), folder);
  }

  @Scenario
  static void everyCallIsCorrectWithDelayedCompletions() {
    FakeVerbs.set("delay_micros", 300);
    LoopbackMachines.run("abc", RDMA, AcrossMachinesTest::checkAllCollectives);
    LoopbackMachines.run("ab", RDMA, SendRecvTest::checkAllTransfers);
    assertThat(FakeVerbs.get("control_writes")).isPositive();
  }

  @Scenario
  static void queuePairsOnSeveralPortsMayCompleteOutOfOrder() throws Exception {
    FakeVerbs.install("roce0", "roce1");
    FakeVerbs.set("delay_micros", 300);
    FakeVerbs.set("max_inline", 48);
    String settings = RDMA + "NCCL_IB_QPS_PER_CONNECTION=3 NCCL_MIN_NCHANNELS=2";
    LoopbackMachines.run(
        "abab", settings, comm -> AcrossMachinesTest.checkRandomCases(comm, false, 100, 600_000));
  }

  /** These algorithms reduce into the same bytes that they have just sent. */
  @Scenario
  static void algorithmsDoNotOverwriteDataThatIsStillBeingSent() {
    FakeVerbs.set("delay_micros", 500);
    for (String algorithm : new String[] {"Doubling", "Tree"}) {
      LoopbackMachines.run(
          "abc",
          RDMA + "NCCL_ALGO=" + algorithm,
          comm -> AcrossMachinesTest.checkRandomCases(comm, false, 300_000));
    }
  }

  @Scenario
  static void splitWorksOverInfiniBandWithLidAddressing() throws Exception {
    FakeVerbs.install("ib0");
    LoopbackMachines.run("abab", RDMA, InitTest::checkSplits);
    assertThat(FakeVerbs.get("last_is_global"))
        .as("peers within a subnet are addressed by LID")
        .isZero();
  }

  /**
   * Runs an operation, and returns how much the adapters read directly from rank 0's input and
   * wrote directly to rank 1's output. The unit is half a buffer.
   */
  private static List<Double> zeroCopyHalves(Operation operation) {
    int halfBytes = 1 << 20;
    List<Communicator> ranks = LoopbackMachines.open("ab", RDMA + "NCCL_ALGO=Ring");
    List<Buffer> inputs =
        ranks.stream().map(c -> c.allocate(DataType.INT8, 2L * halfBytes)).toList();
    List<Buffer> outputs =
        ranks.stream().map(c -> c.allocate(DataType.INT8, 2L * halfBytes)).toList();
    assertThat(inputs).allMatch(input -> input.address() % 4096 == 0, "page-aligned");
    FakeVerbs.watch(inputs.get(0).segment(), outputs.get(1).segment());
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        ranks,
        ThreadRanks.thenClose(
            comm -> operation.call(comm, inputs.get(comm.rank()), outputs.get(comm.rank()))));
    return Stream.of("source_bytes", "target_bytes")
        .map(counter -> (double) FakeVerbs.get(counter) / halfBytes)
        .toList();
  }

  private interface Operation {
    void call(Communicator comm, Buffer input, Buffer output);
  }

  @Scenario
  static void adaptersAccessAllocatedBuffersWithoutACopy() {
    Operation transfer =
        (comm, input, output) -> {
          if (comm.rank() == 0) {
            comm.send(input, 1);
          } else {
            comm.recv(output, 0);
          }
        };
    assertThat(zeroCopyHalves(transfer)).containsExactly(2.0, 2.0);
    assertThat(zeroCopyHalves((c, in, out) -> c.broadcast(in, out, 0))).containsExactly(2.0, 2.0);
    assertThat(zeroCopyHalves(Communicator::allToAll)).containsExactly(1.0, 1.0);
    assertThat(zeroCopyHalves((c, in, out) -> c.allReduce(in, out, ReduceOp.SUM)))
        .containsExactly(1.0, 1.0);
  }

  @Scenario
  static void warmCallsAllocateNothing() {
    LoopbackMachines.run("ab", RDMA, ResourceUsageTest::checkWarmCallsAllocateNothing);
  }
}
