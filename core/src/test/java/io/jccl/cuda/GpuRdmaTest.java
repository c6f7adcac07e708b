package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.rdma.FakeVerbs;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** Tests GPU ranks on different machines that are connected by RDMA. */
@ExtendWith(NeedsGpu.class)
@Timeout(240)
class GpuRdmaTest {
  private static final int REMOTE_ACCESS_ERROR = 10;
  private static final String PINNED = "JCCL_TIMEOUT=20 NCCL_NET_GDR_LEVEL=LOC";
  private static final String DIRECT = "JCCL_TIMEOUT=20 NCCL_NET_GDR_LEVEL=SYS";

  @TestFactory
  Stream<DynamicTest> scenariosOnFakeVerbs(@TempDir Path folder) throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "the fake libibverbs can only access the emulator's memory");
    return FakeVerbs.run(getClass(), folder);
  }

  /** Opens two ranks, each on a machine of its own. */
  private static List<Communicator> open(String first, String second) {
    return Communicator.initAll(
        List.of(
            HostComparison.config(0, "NCCL_HOSTID=a " + first),
            HostComparison.config(0, "NCCL_HOSTID=b " + second)));
  }

  /** Makes short and long calls of all kinds, and returns the first rank's log. */
  private static String compareEveryCall(String first, String second) throws IOException {
    Path log = Files.createTempFile(Path.of(System.getenv("SYSFS_PATH")), "log", "");
    FakeVerbs.set("delay_micros", 200);
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        open(first + " NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + log, second),
        ThreadRanks.thenClose(
            comm -> {
              try (HostComparison comparison = new HostComparison(comm, CudaDevice.of(0))) {
                comparison.everything(1, 70_001);
              }
            }));
    return Files.readString(log);
  }

  @Scenario
  static void everyCallThroughPinnedMemory() throws IOException {
    assertThat(compareEveryCall(PINNED, PINNED))
        .contains("NCCL_NET_GDR_LEVEL is LOC; using pinned host memory", "via NET/IB/0 ")
        .doesNotContain("GDRDMA", "via NET/Socket");
  }

  @Scenario
  static void everyCallByGpuDirect() throws IOException {
    assertThat(compareEveryCall(DIRECT, DIRECT))
        .contains("GPU Direct RDMA Enabled", "[receive] via NET/IB/0/GDRDMA (roce0 port 1)")
        .doesNotContain("via NET/Socket");
  }

  @Scenario
  static void everyCallBetweenGpuDirectAndASocket() throws IOException {
    assertThat(compareEveryCall(DIRECT, "NCCL_IB_DISABLE=1"))
        .contains("GPU Direct RDMA Enabled", "via NET/Socket")
        .doesNotContain("via NET/IB");
  }

  @Scenario
  static void ringsFillTheSlotsAtBothEnds() {
    HostComparison.fillSlotsAtBothEnds(DIRECT);
  }

  private static void transfer(Communicator comm, Buffer data) {
    if (comm.rank() == 0) {
      comm.send(data, 1);
    } else {
      comm.recv(data, 0);
    }
  }

  @Scenario
  static void messagesAfterTheFirstGoSlotToSlot() {
    for (String settings : List.of(PINNED, DIRECT)) {
      CyclicBarrier connected = new CyclicBarrier(2, FakeVerbs::clearCounts);
      ThreadRanks.runConcurrently(
          Thread.ofPlatform(),
          open(settings, settings),
          ThreadRanks.thenClose(
              comm -> {
                Buffer data = comm.allocate(DataType.INT8, 1 << 20);
                transfer(comm, data);
                connected.await();
                transfer(comm, data);
                transfer(comm, data.slice(0, 8));
              }));
      assertThat(Stream.of("plain_writes", "slot_headers", "read_requests", "data_requests"))
          .map(FakeVerbs::get)
          .containsExactly(2L, 2L, settings.equals(DIRECT) ? 2L : 0L, 0L);
    }
  }

  /**
   * Injects a fault between two calls. Both ranks must fail with this message, and then recover by
   * a shrink.
   */
  private static void assertRecovers(Runnable fault, String message) {
    CyclicBarrier idle = new CyclicBarrier(2, fault);
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        open(DIRECT, DIRECT),
        ThreadRanks.thenClose(
            comm -> {
              Buffer data = comm.allocate(DataType.INT32, 10);
              comm.allReduce(data, data, SUM);
              transfer(comm, data);
              assertThatThrownBy(
                      () -> {
                        idle.await();
                        transfer(comm, data);
                        while (true) {
                          comm.check(); // A short send returns without waiting for its receiver.
                          Thread.sleep(10);
                        }
                      })
                  .isInstanceOf(JcclException.class)
                  .hasMessageContaining(message);
              try (Communicator rest = comm.shrink();
                  HostComparison comparison = new HostComparison(rest, CudaDevice.of(0))) {
                comparison.reductions(10);
              }
            }));
  }

  @Scenario
  static void completionErrorIsNamedAfterItsKernelHasEnded() {
    assertRecovers(
        () -> FakeVerbs.set("failing_status", REMOTE_ACCESS_ERROR),
        "from rank 0 on roce0 port 1: remote access error");
  }

  @Scenario
  static void portThatGoesDownIsNamedAndShrinkFallsBack() {
    assertRecovers(() -> FakeVerbs.call("unplug", 0), "roce0 port 1 has gone down");
  }
}
