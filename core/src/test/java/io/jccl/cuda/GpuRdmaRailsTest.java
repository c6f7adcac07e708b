package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.rdma.FakeVerbs;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests two machines of two GPUs on an RDMA fabric that has no path between its rails. GPU 0 shares
 * a PCIe switch with the adapter rail1, and GPU 1 with rail0. NVLink joins the GPUs.
 */
@ExtendWith(NeedsGpu.class)
@Tag("slow")
@Timeout(240)
class GpuRdmaRailsTest {
  private static final int MB = 1 << 20;

  @TestFactory
  Stream<DynamicTest> scenariosOnFakeVerbs(@TempDir Path folder) throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "the fake libibverbs can only access the emulator's memory");
    return FakeVerbs.run(getClass(), folder);
  }

  private static String switchOf(int gpu) {
    return """
      <pci busid="0000:%1$d0:00.0" class="0x060400">
        <pci busid="%2$s" class="0x030200">
          <gpu dev="%3$d" sm="90"><nvlink target="%5$s" count="4" tclass="0x030200"/></gpu>
        </pci>
        <pci busid="0000:%1$d2:00.0" class="0x020000">
          <nic><net name="rail%4$d" dev="%4$d" port="1" speed="100000"/></nic>
        </pci>
      </pci>
      """
        .formatted(gpu + 1, busIdOf(gpu), gpu, 1 - gpu, busIdOf(1 - gpu));
  }

  private static String busIdOf(int gpu) {
    return GpuDevice.gpuOf(CudaDevice.of(gpu)).busId();
  }

  /** Runs the four ranks, and returns their log. */
  private static String run(String settings, ThreadRanks.Body<Communicator> body) throws Exception {
    FakeVerbs.install("rail0", "rail1");
    Path folder = Path.of(System.getenv("SYSFS_PATH"));
    Path log = Files.createTempFile(folder, "log", "");
    Path topology =
        Files.writeString(
            folder.resolve("topology.xml"),
            "<system><cpu numaid=\"0\">" + switchOf(0) + switchOf(1) + "</cpu></system>");
    String common =
        " NCCL_TOPO_FILE=%s NCCL_DEBUG=INFO NCCL_DEBUG_FILE=%s %s"
            .formatted(topology, log, settings);
    List<Config> configs =
        IntStream.range(0, 4)
            .mapToObj(rank -> HostComparison.config(rank % 2, "NCCL_HOSTID=" + rank / 2 + common))
            .toList();
    List<Communicator> ranks = Communicator.initAll(configs);
    FakeVerbs.clearCounts();
    ThreadRanks.runConcurrently(Thread.ofPlatform(), ranks, ThreadRanks.thenClose(body));
    return Files.readString(log);
  }

  private static void compareEveryCall(Communicator comm) {
    try (HostComparison comparison = new HostComparison(comm, CudaDevice.of(comm.rank() % 2))) {
      comparison.everything(20_001);
    }
  }

  @Scenario
  static void sendsToAnotherRailCrossNvLink() throws Exception {
    assertThat(run("NCCL_NET=IB", GpuRdmaRailsTest::compareEveryCall))
        .contains(
            "PXN: sends on rail0:1 cross NVLink to GPU 1",
            "0[0] -> 3[1] [send] via NET/IB/0/GDRDMA (rail0 port 1)")
        .doesNotContain("PXN is off");
  }

  @Scenario
  static void slotsOnAnotherGpuAlsoServeALinkThatFallsBackToTcp() throws Exception {
    FakeVerbs.set("is_switch_down", 1);
    String log = run("", GpuRdmaRailsTest::compareEveryCall);
    FakeVerbs.set("is_switch_down", 0);
    assertThat(log)
        .contains("PXN: sends on rail0:1", "Channel 01/0 : 0[0] -> 3[1] [send] via NET/Socket")
        .doesNotContain("PXN is off");
  }

  @Scenario
  static void withoutPxnOnlySendsToAnotherRailPassThroughHostMemory() throws Exception {
    String log = run("NCCL_NET=IB NCCL_PXN_DISABLE=1", GpuRdmaRailsTest::compareEveryCall);
    assertThat(log)
        .contains(
            "0[0] -> 2[0] [send] via NET/IB/1/GDRDMA (rail1 port 1)",
            "1[1] -> 3[1] [send] via NET/IB/0/GDRDMA (rail0 port 1)",
            "0[0] -> 3[1] [send] via NET/IB/0 (rail0 port 1)",
            "0[0] -> 3[1] [receive] via NET/IB/0/GDRDMA (rail0 port 1)")
        .doesNotContain("0[0] -> 3[1] [send] via NET/IB/0/GDRDMA");
  }

  private static void sum(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT32, MB);
    comm.allReduce(data, data, SUM);
  }

  @Scenario
  static void eachRailCarriesHalfOfAnAllReduce() throws Exception {
    run("NCCL_NET=IB NCCL_ALGO=Ring", GpuRdmaRailsTest::sum);
    assertThat(FakeVerbs.bytesByRail().subList(0, 2))
        .allSatisfy(bytes -> assertThat(bytes).isBetween(4L * MB, 4L * MB * 103 / 100));
  }

  @Scenario
  static void railThatGoesDownIsNamedAndShrinkContinuesOnTheOther() throws Exception {
    CyclicBarrier idle = new CyclicBarrier(4, () -> FakeVerbs.setRailUp(1, false));
    String log =
        run(
            "NCCL_NET=IB",
            comm -> {
              sum(comm);
              idle.await();
              assertThatThrownBy(() -> sum(comm))
                  .isInstanceOf(JcclException.class)
                  .hasMessageContaining("rail1 port 1");
              try (Communicator rest = comm.shrink()) {
                sum(rest);
              }
            });
    FakeVerbs.setRailUp(1, true);
    assertThat(log).contains("0[0] -> 2[0] [send] via NET/IB/0 (rail0 port 1)");
  }
}
