package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.Work;
import io.jccl.cuda.abi.FifoControlBlock;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.cuda.plan.NetworkSlots;
import io.jccl.memory.FifoSlots;
import io.jccl.os.Errors;
import io.jccl.program.Program;
import io.jccl.wait.Polling;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests how GPU ranks on different machines set up their endpoints, and share sockets. */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuProxyTest {
  private static final String SETTINGS = "JCCL_TIMEOUT=20 " + GpuRanks.AS_SEPARATE_GPUS;

  private static Buffer filled(Communicator comm, int value) {
    return GpuRanks.fill(comm.allocate(DataType.INT32, 100), value);
  }

  @Test
  void theNetworksSlotsAreLaidOutLikeTheKernels() {
    assertThat(FifoSlots.COUNT).isEqualTo(Program.SLOTS);
    assertThat(FifoSlots.HEADER_BYTES).isEqualTo(FifoControlBlock.HEADER_BYTES);
  }

  @Test
  void onlyTheEndpointsInUseHaveSlots() {
    long perEndpoint = (long) FifoSlots.COUNT * new NetworkSlots(4, 4).neighborBytes();
    HostComparison.inThreads(
        "abcd",
        SETTINGS,
        comm -> {
          RankInternals internals = new RankInternals(comm);
          assertThat(internals.networkSlotBytes()).isZero();
          try (Buffer data = filled(comm, comm.rank())) {
            for (int call = 0; call < 2; call++) {
              if (comm.rank() == 0) {
                comm.send(data, 2);
              } else if (comm.rank() == 2) {
                comm.recv(data, 0);
                assertThat(distinctInts(data)).containsExactly(0);
              }
            }
          }
          assertThat(internals.networkSlotBytes())
              .isEqualTo(comm.rank() % 2 == 0 ? perEndpoint : 0);
          comm.barrier();
        });
  }

  /** Transfers may go on for ever beside a stalled collective, so they must not count. */
  @Test
  void onlyCollectivesCountAsTheNetworksProgress() {
    HostComparison.inThreads(
        "ab",
        SETTINGS,
        comm -> {
          RankInternals internals = new RankInternals(comm);
          try (Buffer data = filled(comm, 1)) {
            if (comm.rank() == 0) {
              comm.send(data, 1);
            } else {
              comm.recv(data, 0);
            }
            assertThat(internals.collectiveProgress()).isZero();
            comm.allReduce(data, data, SUM);
            Polling.until(() -> internals.collectiveProgress() > 0);
          }
        });
  }

  /** Rank 1 is late, while the test makes it seem to rank 0 that the network moves bytes. */
  @Test
  void aWaitingCollectiveAsksForNoReportWhileBytesMove() {
    CountDownLatch hasAsked = new CountDownLatch(1);
    HostComparison.inThreads(
        "ab",
        SETTINGS,
        comm -> {
          try (Buffer data = filled(comm, 1)) {
            if (comm.rank() == 1) {
              hasAsked.await();
            }
            RankInternals internals = new RankInternals(comm);
            long before = internals.reportRequests();
            Work sum = comm.submit(calls -> calls.allReduce(data, data, SUM));
            if (comm.rank() == 0) {
              Duration longestPause = internals.feignProgress(Duration.ofMillis(900));
              long whileMoving = internals.reportRequests() - before;
              Polling.until(() -> internals.reportRequests() > before);
              hasAsked.countDown();
              assertThat(whileMoving == 0 || longestPause.toMillis() > 400).isTrue();
            }
            sum.await();
          }
        });
  }

  @Test
  void aFirstUseWaitsForNoKernel() {
    HostComparison.inThreads(
        "ab",
        SETTINGS,
        comm -> {
          int peer = 1 - comm.rank();
          try (Buffer out = filled(comm, comm.rank() + 1);
              Buffer in = filled(comm, 0)) {
            comm.barrier();
            Work receive = comm.submit(calls -> calls.recv(in, peer));
            // Slots on a GPU are allocated like this, but only beside an RDMA adapter.
            try (DeviceRegion _ = IpcMemory.unshared(GpuContext.open(0), 1)) {
              comm.send(out, peer);
              receive.await();
            }
            assertThat(distinctInts(in)).containsExactly(peer + 1);
          }
        });
  }

  @Test
  void endpointsThatAGraphUsesFirstWorkInReplaysAndEagerCalls() {
    for (boolean replaysFirst : new boolean[] {true, false}) {
      HostComparison.inThreads("ab", SETTINGS, comm -> mixReplaysAndCalls(comm, replaysFirst));
    }
  }

  private static void mixReplaysAndCalls(Communicator comm, boolean replaysFirst) {
    RawCuda.makeContextCurrent();
    try (CudaStream stream = CudaDevice.of(0).newStream();
        Buffer sum = filled(comm, 1);
        Buffer in = filled(comm, 0)) {
      Consumer<Collectives> calls =
          on -> {
            on.allReduce(sum, sum, SUM);
            GpuRanks.exchange(on, sum, in, 1 - comm.rank());
          };
      try (RawGraph graph = RawGraph.capture(stream, () -> calls.accept(comm.on(stream)))) {
        graph.upload(stream);
        for (int step = 0; step < 6; step++) {
          comm.barrier();
          if (replaysFirst == (step % 3 != 2)) {
            graph.launch(stream);
          } else {
            calls.accept(comm.on(stream));
          }
          stream.synchronize();
          comm.barrier();
          assertThat(distinctInts(in)).containsExactly(2 << step);
        }
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void aRankThatAbortsUnderALongTransferIsNamed(int aborting) {
    CyclicBarrier connected = new CyclicBarrier(2);
    HostComparison.inThreads(
        "ab",
        SETTINGS + " NCCL_SOCKET_NTHREADS=2",
        comm -> {
          Buffer data = comm.allocate(DataType.INT8, 64 << 20);
          Consumer<Buffer> transfer =
              comm.rank() == 0 ? part -> comm.send(part, 1) : part -> comm.recv(part, 0);
          transfer.accept(data.slice(0, 1 << 20));
          assertThatCode(connected::await).doesNotThrowAnyException();
          if (comm.rank() == aborting) {
            comm.abort();
          } else {
            assertThatThrownBy(() -> transfer.accept(data))
                .isInstanceOfSatisfying(
                    RankFailedException.class,
                    e -> assertThat(e.ranks()).containsExactly(aborting));
          }
        });
  }

  @Test
  void aSendThatRunsAfterAFailureCountsAsLost() {
    CyclicBarrier ready = new CyclicBarrier(2);
    HostComparison.inThreads(
        "ab",
        SETTINGS,
        comm -> {
          Buffer data = filled(comm, 1);
          assertThatCode(ready::await).doesNotThrowAnyException();
          if (comm.rank() == 1) {
            assertThatThrownBy(() -> comm.recv(data, 0)).isInstanceOf(JcclException.class);
            return;
          }
          RankInternals internals = new RankInternals(comm);
          try (CudaStream stream = CudaDevice.of(0).newStream();
              StreamBlocker blocker = new StreamBlocker()) {
            blocker.block(stream);
            comm.on(stream).send(data, 1);
            internals.fail(Errors.system("a fault"));
            assertThat(Polling.until(internals::hasProxyEnded, 4_000_000_000L)).isTrue();
            blocker.release();
            assertThat(Polling.until(() -> !internals.gpu().hasUnfinishedWork(), 4_000_000_000L))
                .as("the kernel finds a free slot, and succeeds")
                .isTrue();
            assertThat(internals.gpu().hasLostWork()).isTrue();
            assertThatThrownBy(comm::check).hasMessageContaining("a fault");
          }
        });
  }

  @Test
  void aGroupWithMoreTransfersThanBlocksPairsThemUp() {
    HostComparison.inThreads(
        "abc",
        SETTINGS + " NCCL_MAX_CTAS=1",
        comm -> {
          List<Integer> peers = List.of(0, 1, 2);
          List<Buffer> in = peers.stream().map(_ -> filled(comm, -1)).toList();
          Buffer out = filled(comm, comm.rank());
          comm.group(
              calls -> {
                peers.forEach(peer -> calls.recv(in.get(peer), peer));
                peers.forEach(peer -> calls.send(out, peer));
              });
          peers.forEach(peer -> assertThat(distinctInts(in.get(peer))).containsExactly(peer));
        });
  }

  @Test
  void aTransferThatIsLongerThanTheSlotsArrivesWhole() {
    int count = 2_500_003;
    HostComparison.inThreads(
        "ab",
        SETTINGS + " NCCL_SOCKET_NTHREADS=3",
        comm -> {
          int[] sent = new SplittableRandom(1).ints(count).toArray();
          try (Buffer data = comm.allocate(DataType.INT32, count)) {
            if (comm.rank() == 0) {
              Buffer.of(sent).copyTo(data);
              comm.send(data, 1);
            } else {
              int[] received = new int[count];
              comm.recv(data, 0);
              data.copyTo(Buffer.of(received));
              assertThat(Arrays.mismatch(received, sent)).isNegative();
            }
          }
        });
  }

  @Test
  void longMessagesOfEveryCallCrossSeveralSockets() {
    HostComparison.run(
        "ab",
        SETTINGS + " NCCL_SOCKET_NTHREADS=2 NCCL_NSOCKS_PERTHREAD=2",
        comparison -> {
          comparison.everything(NeedsGpu.isEmulated() ? 70_001 : 5_000_011);
          assertThat(Thread.getAllStackTraces().keySet())
              .anyMatch(thread -> thread.getName().equals("jccl-gpu-socket"));
        });
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().equals("jccl-gpu-socket"));
  }
}
