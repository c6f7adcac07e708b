package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuProcesses.device;
import static io.jccl.cuda.GpuProcesses.join;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.Work;
import io.jccl.cuda.driver.Nvrtc;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests GPU ranks that are separate processes. */
@ExtendWith(NeedsGpu.class)
@Timeout(240)
class GpuProcessesTest {
  private static ProcessRanks start(String layout, String settings, String method)
      throws IOException {
    return GpuProcesses.start(layout, settings, GpuProcessesTest.class, method);
  }

  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({
    "aa,EMULATOR_DEVICES=1,via P2P/CUMEM",
    "aaa,EMULATOR_DEVICES=3,via P2P/CUMEM",
    "aaa,NCCL_P2P_DISABLE=1,via SHM/direct",
    "aaba,'',via NET/"
  })
  void everyCall(String layout, String settings, String transport) throws Exception {
    try (var job = start(layout, "NCCL_DEBUG=INFO " + settings, "compareEveryCall")) {
      for (int rank = 0; rank < layout.length(); rank++) {
        assertThat(job.awaitSuccess(rank)).contains(transport);
      }
    }
  }

  static void compareEveryCall() {
    try (Communicator comm = join("");
        HostComparison comparison = new HostComparison(comm, device())) {
      comparison.everything(1, NeedsGpu.isEmulated() ? 70_001 : 5_000_011);
    }
  }

  @ParameterizedTest
  @CsvSource({"drop-writes,IOMMU", "none,via SHM/direct"})
  @Tag("slow")
  void gpusThatCannotReachEachOtherGoThroughTheHost(String peers, String text) throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "only the emulator can be made to fail so");
    try (var job =
        start("aa", "NCCL_DEBUG=INFO EMULATOR_DEVICES=2 EMULATOR_PEERS=" + peers, "sumOnce")) {
      assertThat(job.awaitSuccess(0)).contains(text, "via SHM/direct");
      job.awaitSuccess(1);
    }
  }

  static void sumOnce() {
    try (Communicator comm = join("");
        HostComparison comparison = new HostComparison(comm, device())) {
      comparison.reductions(1000);
    }
  }

  @Test
  void threadsOnSeveralGpus() throws Exception {
    assumeTrue(NeedsGpu.isEmulated() || NcclInterop.deviceCount() > 1, "this machine has one GPU");
    ProcessRanks.runSingleProcess(
        Map.of("EMULATOR_DEVICES", "2"), getClass(), "compareEveryCallOnThreads");
  }

  static void compareEveryCallOnThreads() {
    List<Config> configs =
        IntStream.of(0, 1, 1).mapToObj(gpu -> HostComparison.config(gpu, "")).toList();
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        Communicator.initAll(configs),
        ThreadRanks.thenClose(
            comm -> {
              try (HostComparison comparison =
                  new HostComparison(comm, configs.get(comm.rank()).device().orElseThrow())) {
                comparison.everything(3, 70_001);
              }
            }));
  }

  @Test
  void anOldDriverIsNamedWithBothVersions(@TempDir Path cache) throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "only the emulator can be made to fail so");
    assumeTrue(
        Nvrtc.findAll(12)
            .filter(nvrtc -> !nvrtc.file().contains("emulator/target"))
            .allMatch(nvrtc -> nvrtc.release().major() > 12),
        "this machine has an NVRTC that suits the old driver");
    ProcessRanks.runSingleProcess(
        Map.of(
            "EMULATOR_DRIVER_VERSION",
            "12040",
            "EMULATOR_NVRTC_VERSION",
            "13000",
            "JCCL_CACHE_DIR",
            cache.toString()),
        getClass(),
        "initWithOldDriver");
  }

  static void initWithOldDriver() {
    assertThatThrownBy(() -> Communicator.initAll(1, HostComparison.config(0, "")))
        .hasMessageContainingAll("CUDA 13", "CUDA 12", "update the driver");
  }

  @Test
  @Tag("slow")
  void aCallThatNeedsAStreamWaitsForNoKernel() throws Exception {
    String settings = GpuRanks.AS_SEPARATE_GPUS + " EMULATOR_DEVICES=2";
    GpuProcesses.run(2, settings, getClass(), "sendWhileAReceiveWaits");
  }

  /** The send needs a second stream, after the program has filled the driver's table of them. */
  static void sendWhileAReceiveWaits() {
    try (Communicator comm = join("");
        Buffer out = GpuRanks.fill(comm.allocate(DataType.INT32, 8), comm.rank());
        Buffer in = comm.allocate(DataType.INT32, 8)) {
      List<CudaStream> streams = Stream.generate(device()::newStream).limit(50).toList();
      int peer = 1 - comm.rank();
      Work receive = comm.submit(calls -> calls.recv(in, peer));
      comm.send(out, peer);
      receive.await();
      assertThat(GpuRanks.distinctInts(in)).containsExactly(peer);
      streams.forEach(CudaStream::close);
    }
  }

  @Test
  void allocatedMemoryBecomesZeroCopy() throws Exception {
    String settings = " EMULATOR_DEVICES=2 NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=P2P";
    try (var job = start("aa", GpuRanks.AS_SEPARATE_GPUS + settings, "sendZeroCopy")) {
      assertThat(job.awaitSuccess(0)).contains("in place");
      assertThat(job.awaitSuccess(1)).contains("in place");
    }
  }

  static void sendZeroCopy() throws InterruptedException {
    int count = NeedsGpu.isEmulated() ? 300_000 : 10_000_000;
    try (Communicator comm = join("")) {
      int peer = 1 - comm.rank();
      for (int round = 0; round < 2; round++) {
        try (Buffer out = comm.allocate(DataType.INT32, count);
            Buffer in = comm.allocate(DataType.INT32, count)) {
          new RankInternals(comm).countStagedCall(((GpuBuffer) out).start(), 256 << 20);
          for (int step = 0; step < 4; step++) {
            int base = 10 * step + round;
            Buffer.of(IntStream.generate(() -> base + comm.rank()).limit(count).toArray())
                .copyTo(out);
            comm.allReduce(out, in, SUM);
            assertThat(GpuRanks.distinctInts(in)).containsExactly(2 * base + 1);
            comm.group(
                calls -> {
                  calls.send(out, peer);
                  calls.recv(in, peer);
                });
            assertThat(GpuRanks.distinctInts(in)).containsExactly(base + peer);
            Thread.sleep(100);
          }
        }
      }
    }
  }

  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({
    "aaa,EMULATOR_DEVICES=1",
    "aaa,EMULATOR_DEVICES=3",
    "abc,''",
    "abc,NCCL_SOCKET_NTHREADS=2"
  })
  @Tag("slow")
  void survivorsNameADeadRankAndShrink(String layout, String settings) throws Exception {
    try (var job = start(layout, settings, "loseRankOne")) {
      job.awaitOutputOfAll("ready");
      job.process(1).destroyForcibly();
      job.awaitSuccess(0);
      job.awaitSuccess(2);
    }
  }

  static void loseRankOne() throws InterruptedException {
    try (Communicator comm = join("");
        CudaStream stream = device().newStream()) {
      Buffer data = comm.allocate(DataType.INT32, 300_000);
      comm.allReduce(data, data, SUM);
      comm.barrier();
      System.out.println("ready");
      if (comm.rank() == 1) {
        Thread.sleep(100_000);
      }
      assertThatThrownBy(
              () -> {
                comm.on(stream).allReduce(data, data, SUM);
                stream.synchronize();
              })
          .isInstanceOfSatisfying(
              RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(1));
      try (Communicator rest = comm.shrink();
          HostComparison comparison = new HostComparison(rest, device())) {
        comparison.reductions(1000);
      }
    }
  }

  @Test
  void theReceivesOfAGroupDoNotWaitForEachOther() throws Exception {
    try (var job = start("aaa", "EMULATOR_DEVICES=1", "receiveOutOfOrder")) {
      for (int rank = 0; rank < 3; rank++) {
        job.awaitSuccess(rank);
      }
    }
  }

  static void receiveOutOfOrder() {
    try (Communicator comm = join("JCCL_TIMEOUT=20")) {
      Buffer token = comm.allocate(DataType.INT32, 4);
      Buffer bulk = comm.allocate(DataType.INT8, 10_000_000);
      if (comm.rank() == 0) {
        comm.group(
            calls -> {
              calls.recv(token, 1);
              calls.recv(bulk, 2);
            });
      } else if (comm.rank() == 1) {
        comm.recv(token, 2);
        comm.send(token, 0);
      } else {
        Buffer.of(new int[] {9, 9, 9, 9}).copyTo(token);
        comm.send(bulk, 0);
        comm.send(token, 1);
      }
      assertThat(GpuRanks.distinctInts(token)).containsExactly(9);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  @Tag("slow")
  void mistakesEndAllWaits(String layout) throws Exception {
    try (var job = start(layout, "EMULATOR_DEVICES=1", "makeMistakes")) {
      job.awaitSuccess(0);
      job.awaitSuccess(1);
    }
  }

  static void makeMistakes() {
    try (Communicator world = join("")) {
      boolean first = world.rank() == 0;
      fails(
          world,
          MismatchException.class,
          "INT32",
          (on, data) ->
              on.allReduce(data.slice(0, first ? 10 : 11), data.slice(0, first ? 10 : 11), SUM));
      fails(
          world,
          MismatchException.class,
          "root",
          (on, data) -> {
            on.reduce(data, data, SUM, world.rank());
          });
      fails(
          world,
          MismatchException.class,
          "the same type and length",
          (on, data) -> {
            if (first) {
              on.send(data.slice(0, 5), 1);
            }
            on.recv(data, 1 - world.rank());
          });
    }
    try (Communicator comm = join("JCCL_TIMEOUT=3");
        CudaStream stream = device().newStream()) {
      Buffer data = comm.allocate(DataType.INT32, 10);
      if (comm.rank() == 0) {
        comm.on(stream).allReduce(data, data, SUM);
        assertThatThrownBy(stream::synchronize)
            .isInstanceOfSatisfying(
                JcclTimeoutException.class, e -> assertThat(e.ranks()).containsExactly(1));
      } else {
        LockSupport.parkNanos(Duration.ofSeconds(6).toNanos());
      }
    }
  }

  private static void fails(
      Communicator world, Class<?> failure, String text, BiConsumer<Collectives, Buffer> calls) {
    try (Communicator comm = world.split(0, 0);
        CudaStream stream = device().newStream();
        Buffer data = comm.allocate(DataType.INT32, 3_000_000)) {
      assertThatThrownBy(
              () -> {
                calls.accept(comm.on(stream), data);
                stream.synchronize();
              })
          .isInstanceOf(failure)
          .hasMessageContaining(text);
      world.barrier();
    }
  }
}
