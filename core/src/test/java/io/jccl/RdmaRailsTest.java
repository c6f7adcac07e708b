package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.rdma.FakeVerbs;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Checks calls on host memory over an RDMA fabric that has no path between its rails. */
@Tag("slow")
@Timeout(120)
class RdmaRailsTest {
  private static final String RDMA = "NCCL_NET=IB ";
  private static final int MB = 1 << 20;

  @TestFactory
  Stream<DynamicTest> scenariosOnFakeVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.run(getClass(), folder);
  }

  /** Runs a job on four rails, and returns the whole megabytes that each has carried. */
  private static List<Long> megabytesByRail(
      String layout, String settings, ThreadRanks.Body<Communicator> body) throws Exception {
    FakeVerbs.install("rail0", "rail1", "rail2", "rail3");
    FakeVerbs.clearCounts();
    LoopbackMachines.run(layout, RDMA + settings, body);
    return FakeVerbs.bytesByRail().stream().map(bytes -> bytes / MB).toList();
  }

  @Scenario
  static void everyCallWorksOnUnequalMachines() throws Exception {
    megabytesByRail(
        "abcaba", "", comm -> AcrossMachinesTest.checkRandomCases(comm, false, 8, 40_000));
    megabytesByRail("aabb", "NCCL_CROSS_NIC=0", InitTest::checkSplits);
    megabytesByRail(
        "aabb",
        "JCCL_DETERMINISTIC=1",
        comm -> AcrossMachinesTest.checkRandomCases(comm, true, 40_000));
  }

  private static void sum(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT8, 16 * MB);
    comm.allReduce(data, data, ReduceOp.SUM);
  }

  @Scenario
  static void leadersShareAnAllReduceEquallyAmongTheRails() throws Exception {
    for (String layout : List.of("aaaabbbb", "abab", "ab")) {
      String settings = "NCCL_ALGO=Ring NCCL_BUFFSIZE=524288 NCCL_MIN_NCHANNELS=4";
      assertThat(megabytesByRail(layout, settings, RdmaRailsTest::sum)).as(layout).containsOnly(8L);
    }
  }

  /** Sends 2 MB from the first rank of one machine to the third of another. */
  private static void sendAcrossRails(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT8, 2 * MB);
    if (comm.rank() == 0) {
      comm.send(data, 5);
    } else if (comm.rank() == 5) {
      comm.recv(data, 0);
    }
    comm.barrier();
  }

  @Scenario
  static void sendTakesTheReceiversRail() throws Exception {
    assertThat(megabytesByRail("aaabbb", "", RdmaRailsTest::sendAcrossRails))
        .containsExactly(0L, 0L, 2L, 0L);
  }

  @Scenario
  static void aMachineThatLacksOnePortStillFollowsTheOtherRails() throws Exception {
    FakeVerbs.install("rail0", "rail1", "rail2", "rail3");
    FakeVerbs.clearCounts();
    String first = RDMA + "NCCL_HOSTID=a NCCL_IB_HCA=^rail3";
    String second = RDMA + "NCCL_HOSTID=b";
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        Communicator.initAll(
            Stream.of(first, first, first, second, second, second)
                .map(LoopbackMachines::config)
                .toList()),
        ThreadRanks.thenClose(RdmaRailsTest::sendAcrossRails));
    assertThat(FakeVerbs.bytesByRail()).map(bytes -> bytes / MB).containsExactly(0L, 0L, 2L, 0L);
  }

  @Scenario
  static void aBrokenSparePortLeavesTheLinksOnRdma() throws Exception {
    FakeVerbs.install("roce0", "stuck0");
    LoopbackMachines.run("ab", RDMA + "NCCL_MIN_NCHANNELS=2", RdmaRailsTest::sum);
  }

  /** The second port of one machine has the name of the first port of the other. */
  @Scenario
  static void machinesWithOtherPortNamesKeepEachRankOnItsOwnPort() throws Exception {
    FakeVerbs.install("roce0", "roce1", "slow0");
    Path log = Files.createTempFile(Path.of(System.getenv("SYSFS_PATH")), "log", "");
    String first = RDMA + "NCCL_HOSTID=a NCCL_IB_HCA=roce0,roce1";
    String second =
        RDMA + "NCCL_HOSTID=b NCCL_IB_HCA=roce1,slow0 NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + log;
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        Communicator.initAll(
            Stream.of(first, first, second, second).map(LoopbackMachines::config).toList()),
        ThreadRanks.thenClose(
            comm -> {
              Buffer data = comm.allocate(DataType.INT8, 8);
              if (comm.rank() < 2) {
                comm.recv(data, comm.rank() + 2);
              } else {
                comm.send(data, comm.rank() - 2);
              }
            }));
    assertThat(Files.readString(log))
        .containsPattern("2\\[-1] -> 0\\[-1] \\[send] .*roce1")
        .containsPattern("3\\[-1] -> 1\\[-1] \\[send] .*slow0");
  }

  @Scenario
  static void crossNicNeedsAPathBetweenRails() throws Exception {
    assertThatThrownBy(
            () -> megabytesByRail("aaabbb", "NCCL_CROSS_NIC=1", RdmaRailsTest::sendAcrossRails))
        .hasMessageContainingAll("rail2:1", "cannot reach rail0:1");
    FakeVerbs.install("roce0", "roce1");
    LoopbackMachines.run("aaaabb", RDMA + "NCCL_CROSS_NIC=1", RdmaRailsTest::sendAcrossRails);
  }
}
