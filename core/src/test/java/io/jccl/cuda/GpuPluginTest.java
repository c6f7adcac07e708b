package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.RankFailedException;
import io.jccl.cuda.driver.AllocationQuery;
import io.jccl.os.NetDevice;
import io.jccl.plugin.MockPlugin;
import io.jccl.testing.ThreadRanks;
import io.jccl.testing.ThreadRanks.Body;
import io.jccl.wait.Polling;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests GPU ranks on different machines that are connected by a network plug-in. */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuPluginTest {
  private static final int HOST_AND_GPU = NetDevice.HOST_MEMORY | NetDevice.GPU_MEMORY;
  private static final String PINNED = "NCCL_NET_GDR_LEVEL=LOC";
  private static final String DIRECT = "NCCL_NET_GDR_LEVEL=SYS";

  @TempDir Path folder;

  private MockPlugin hostMemoryPlugin() throws Exception {
    return MockPlugin.in(folder).set("needs_gpu_context", 1);
  }

  private MockPlugin plugin() throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "the plug-in can only access the emulator's memory");
    return hostMemoryPlugin().set("memory_kinds", HOST_AND_GPU);
  }

  /** Runs two ranks, each on a machine of its own, and returns their log. */
  private String run(MockPlugin plugin, String first, String second, Body<Communicator> body)
      throws Exception {
    Path log = Files.createTempFile(folder, "log", "");
    String common = plugin.setting() + "JCCL_TIMEOUT=20 NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + log;
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        Communicator.initAll(
            List.of(
                HostComparison.config(0, common + " NCCL_HOSTID=a " + first),
                HostComparison.config(0, common + " NCCL_HOSTID=b " + second))),
        ThreadRanks.thenClose(body));
    return Files.readString(log);
  }

  private static void compareEveryCall(Communicator comm) {
    try (HostComparison comparison = new HostComparison(comm, CudaDevice.of(0))) {
      comparison.everything(1, 70_001);
    }
  }

  private static void compareReductions(Communicator comm) {
    try (HostComparison comparison = new HostComparison(comm, CudaDevice.of(0))) {
      comparison.reductions(10);
    }
  }

  @Test
  void everyCallBetweenGpuMemoryAndPinnedMemory() throws Exception {
    try (MockPlugin plugin = plugin()) {
      assertThat(run(plugin, DIRECT, PINNED, GpuPluginTest::compareEveryCall))
          .contains(
              "GPU Direct RDMA Enabled",
              "NCCL_NET_GDR_LEVEL is LOC; using pinned host memory",
              "1[0] -> 0[0] [receive] via NET/Mock/0/GDRDMA (mock0)",
              "0[0] -> 1[0] [receive] via NET/Mock/0 (mock0)")
          .doesNotContain("via NET/Socket");
      assertThat(plugin.get("gpu_bytes")).isGreaterThan(70_001);
      assertThat(plugin.get("aborts")).as("comms closed with requests in flight").isZero();
    }
  }

  @Test
  @Tag("slow")
  void everyCallThroughAPluginForHostMemory() throws Exception {
    try (MockPlugin plugin = hostMemoryPlugin()) {
      assertThat(run(plugin, DIRECT, DIRECT, GpuPluginTest::compareEveryCall))
          .contains("[receive] via NET/Mock/0 (mock0)")
          .doesNotContain("GDRDMA", "via NET/Socket");
      assertThat(plugin.get("aborts")).isZero();
    }
  }

  @Test
  void ringsFillTheSlotsAtBothEnds() throws Exception {
    try (MockPlugin plugin = plugin()) {
      HostComparison.fillSlotsAtBothEnds(plugin.setting() + "JCCL_TIMEOUT=20 " + DIRECT);
      assertThat(plugin.get("gpu_bytes")).isPositive();
    }
  }

  @Test
  @Tag("slow")
  void everyCallInPartsThatThePluginAllows() throws Exception {
    try (MockPlugin plugin = plugin().set("max_bytes", 200_000).set("sends_eagerly", 1)) {
      assertThat(run(plugin, DIRECT, DIRECT, GpuPluginTest::compareEveryCall)).contains("GDRDMA");
      assertThat(plugin.get("aborts")).isZero();
    }
  }

  @ParameterizedTest
  @CsvSource({
    "regMr of a GPU, 0, regMr returned ncclSystemError",
    "'', 1, a pattern that mock0 wrote to the GPU did not arrive intact"
  })
  void gpuMemoryThatFailsItsTestIsNotUsed(String failing, int misroutes, String reason)
      throws Exception {
    try (MockPlugin plugin = plugin().fail(failing).set("misroutes_gpu_data", misroutes)) {
      assertThat(run(plugin, DIRECT, DIRECT, GpuPluginTest::compareReductions))
          .contains("GPU Direct RDMA Disabled: " + reason)
          .doesNotContain("GDRDMA");
    }
  }

  @Test
  @Tag("slow")
  void slotsStayAllocatedIfThePluginFailsToClose() throws Exception {
    MockPlugin plugin = plugin();
    run(
        plugin,
        DIRECT,
        DIRECT,
        comm -> {
          Buffer data = comm.allocate(DataType.INT32, 10);
          comm.allReduce(data, data, SUM);
          plugin.fail("closeRecv");
        });
    assertThat(AllocationQuery.forThisThread().idOf(plugin.get("last_gpu_address"))).isNotZero();
  }

  /** Ranks 0 and 3 are on different rails. */
  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void noEndpointIsMadeWhileAKernelWaits(int crossNic) throws Exception {
    try (MockPlugin plugin = hostMemoryPlugin()) {
      CyclicBarrier started = new CyclicBarrier(4, () -> plugin.set("endpoints", 0));
      HostComparison.inThreads(
          "aabb",
          plugin.setting() + PINNED + " JCCL_TIMEOUT=20 NCCL_CROSS_NIC=" + crossNic,
          comm -> {
            try (Buffer data = comm.allocate(DataType.INT32, 10)) {
              started.await();
              comm.allReduce(data, data, SUM);
              if (comm.rank() == 0) {
                comm.send(data, 3);
              } else if (comm.rank() == 3) {
                comm.recv(data, 0);
              }
            }
          });
      assertThat(plugin.sentBytes()).filteredOn(bytes -> bytes > 0).hasSize(2);
      assertThat(plugin.get("endpoints")).isZero();
    }
  }

  /** The first two endpoints serve the ranks' host links. */
  @Test
  @Tag("slow")
  void aDeviceThatBlocksFailsInit() throws Exception {
    MockPlugin plugin = hostMemoryPlugin().set("max_endpoints", 2);
    try {
      assertThatThrownBy(() -> run(plugin, PINNED, PINNED, _ -> {}))
          .hasMessageContaining("has not opened its devices in 10 s");
    } finally {
      plugin.set("max_endpoints", Integer.MAX_VALUE);
      Polling.until(() -> !MockPlugin.hasThreads());
    }
  }

  @Test
  void gpuUsesTheDeviceBehindItsSwitch() throws Exception {
    String topology =
        """
        <system version="1"><cpu numaid="0">
          <pci busid="0000:a1:00.0" class="0x020000"><nic><net name="far" dev="0"/></nic></pci>
          <pci busid="0000:b0:00.0" class="0x060400">
            <pci busid="%s" class="0x030200"><gpu dev="0" sm="90"/></pci>
            <pci busid="0000:b1:00.0" class="0x020000"><nic><net name="near" dev="2"/></nic></pci>
          </pci>
        </cpu></system>
        """
            .formatted(GpuDevice.gpuOf(CudaDevice.of(0)).busId());
    String settings = "NCCL_TOPO_FILE=" + Files.writeString(folder.resolve("xml"), topology);
    try (MockPlugin plugin = plugin()) {
      assertThat(run(plugin, settings, settings, GpuPluginTest::compareReductions))
          .contains("via NET/Mock/2/GDRDMA (mock2)");
      assertThat(plugin.sentBytes()).map(Long::signum).containsExactly(0, 0, 1, 0);
    }
  }

  @Test
  @Tag("slow")
  void failedFlushIsNamedAndShrinkRecovers() throws Exception {
    try (MockPlugin plugin = plugin()) {
      CyclicBarrier broken = new CyclicBarrier(2, () -> plugin.fail("iflush"));
      CyclicBarrier repaired = new CyclicBarrier(2, () -> plugin.fail(""));
      run(
          plugin,
          DIRECT,
          DIRECT,
          comm -> {
            Buffer data = comm.allocate(DataType.INT32, 10);
            comm.allReduce(data, data, SUM);
            broken.await();
            assertThatThrownBy(() -> comm.allReduce(data, data, SUM))
                .isInstanceOf(RankFailedException.class)
                .hasMessageContainingAll("network plug-in Mock", "iflush returned");
            repaired.await();
            try (Communicator rest = comm.shrink()) {
              compareReductions(rest);
            }
          });
    }
  }
}
