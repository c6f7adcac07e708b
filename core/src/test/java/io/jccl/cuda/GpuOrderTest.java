package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.sun.management.ThreadMXBean;
import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.cuda.driver.CudaDriver;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that calls take effect in order, whatever their mode, stream and thread. */
@ExtendWith(NeedsGpu.class)
class GpuOrderTest {
  /**
   * Counts for a one-shot call, a two-shot call, and a two-shot call with a separate wait kernel.
   */
  private static final int[] COUNTS = {100, 100_000, NeedsGpu.isEmulated() ? 300_000 : 3_000_000};

  /** Returns the value in the numbered buffers after {@code calls} in-place sums. */
  private static int afterSums(GpuRanks job, int calls) {
    int value = job.total();
    for (int call = 1; call < calls; call++) {
      value *= job.size();
    }
    return value;
  }

  @ParameterizedTest
  @EnumSource
  void oneThreadMayRunEachRankFarAheadOfTheNext(CallMode mode) {
    for (int ranks : new int[] {3, 8, 17}) {
      try (GpuRanks job = new GpuRanks(ranks, mode)) {
        for (int count : COUNTS) {
          List<Buffer> data = job.numbered(count);
          for (int rank = 0; rank < ranks; rank++) {
            for (int call = 0; call < 9; call++) {
              job.startSum(rank, data.get(rank));
            }
            // Allocating, copying and freeing must not wait for the kernels.
            job.filled(rank, 10, 1).close();
          }
          job.forEachRank(job::finish);
          assertThat(distinctInts(data.getFirst())).containsExactly(afterSums(job, 9));
          assertThat(distinctInts(data.getLast())).containsExactly(afterSums(job, 9));
        }
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void eachRankMayChangeItsModeFromCallToCall(boolean virtual) {
    int calls = NeedsGpu.isEmulated() ? 200 : 600;
    try (GpuRanks job = new GpuRanks(5, CallMode.PRIVATE_STREAM)) {
      List<Buffer> data = job.numbered(COUNTS[2]);
      job.inThreads(
          virtual ? Thread.ofVirtual() : Thread.ofPlatform(),
          rank -> {
            Random own = new Random(rank);
            Random shared = new Random(7);
            Communicator comm = job.rank(rank);
            try (CudaStream other = job.device.newStream()) {
              CudaStream wrapped = job.device.wrapStream(other.handle());
              for (int call = 0; call < calls; call++) {
                Buffer part = data.get(rank).slice(0, COUNTS[shared.nextInt(3)]);
                switch (own.nextInt(12)) {
                  case 0 -> comm.allReduce(part, part, SUM);
                  case 1 -> comm.group(c -> c.allReduce(part, part, SUM));
                  case 2 -> comm.submit(c -> c.allReduce(part, part, SUM));
                  case 3 -> comm.on(wrapped).allReduce(part, part, SUM);
                  default -> job.startSum(rank, part);
                }
                if (shared.nextInt(20) == 0) {
                  comm.barrier();
                }
              }
              Buffer none = data.get(rank).slice(0, 0);
              comm.allReduce(none, none, SUM);
            }
            assertThat(distinctInts(data.get(rank).slice(0, COUNTS[0])))
                .containsExactly(afterSums(job, calls));
          });
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"PRIVATE_STREAM", "SUBMIT"})
  void aRankMayBeFurtherAheadThanCudasQueueIsLong(CallMode mode) {
    int calls = NeedsGpu.isEmulated() ? 1200 : 3000;
    try (GpuRanks job = new GpuRanks(3, mode);
        CudaStream exposed = job.device.newStream()) {
      List<Buffer> data = job.numbered(10);
      exposed.handle();
      for (int call = 0; call < calls; call++) {
        job.startSum(0, data.get(0));
        job.startSum(1, data.get(1));
      }
      // Rank 0's next call forces separate launches of all earlier calls, and then waits for rank 2
      // to make them.
      CompletableFuture<Void> last =
          CompletableFuture.runAsync(
              () -> job.rank(0).on(exposed).allReduce(data.get(0), data.get(0), SUM));
      assertThatThrownBy(() -> last.get(100, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      for (int call = 0; call <= calls; call++) {
        job.startSum(2, data.get(2));
      }
      job.startSum(1, data.get(1));
      last.join();
      exposed.synchronize();
      assertThat(distinctInts(data.get(0))).containsExactly(afterSums(job, calls + 1));
    }
  }

  @Test
  void aReusedHandleIsNotMistakenForTheOldStream() {
    try (GpuRanks job = new GpuRanks(2, CallMode.PRIVATE_STREAM)) {
      List<Buffer> data = job.numbered(10);
      job.startSum(0, data.get(0));
      long handle = ((GpuStream) job.stream(0)).peekHandle();
      job.stream(0).close();
      // The driver reuses its other spare handles first.
      GpuStream next = (GpuStream) job.device.newStream();
      for (int tries = 0; tries < 5000 && next.peekHandle() != handle; tries++) {
        next.close();
        next = (GpuStream) job.device.newStream();
      }
      try (GpuStream successor = next) {
        job.rank(1).on(successor).allReduce(data.get(1), data.get(1), SUM);
        successor.synchronize();
        assertThat(distinctInts(data.get(1))).containsExactly(3);
        assumeTrue(successor.peekHandle() == handle, "the driver did not reuse the handle");
      }
    }
  }

  @Test
  void aCallerSleepsWhileItsKernelIsQueued() throws InterruptedException {
    try (GpuRanks job = new GpuRanks(1, CallMode.EXPOSED_STREAM);
        StreamBlocker blocker = new StreamBlocker()) {
      Buffer data = job.filled(0, 10, 1);
      blocker.block(job.stream(0));
      job.startSum(0, data);
      Thread caller = Thread.ofPlatform().start(() -> job.finish(0));
      boolean sleeps = false;
      for (int attempt = 0; attempt < 1000 && !sleeps; attempt++) {
        Thread.sleep(2);
        sleeps = caller.getState() == Thread.State.TIMED_WAITING;
      }
      assertThat(sleeps).isTrue();
      blocker.release();
      caller.join();
    }
  }

  @Test
  void ranksThatStartAtTheSameInstantDoNotBlockEachOther() {
    for (int round = 0; round < 30; round++) {
      try (GpuRanks job = new GpuRanks(8, CallMode.SUBMIT)) {
        List<Buffer> data = job.numbered(100);
        AtomicInteger ready = new AtomicInteger();
        job.inThreads(
            Thread.ofPlatform(),
            rank -> {
              CudaStream unused =
                  job.device.wrapStream(((GpuStream) job.stream(rank)).peekHandle());
              Collectives calls = job.rank(rank).on(unused);
              ready.incrementAndGet();
              while (ready.get() < job.size()) {
                Thread.onSpinWait();
              }
              for (int call = 0; call < 4; call++) {
                calls.allReduce(data.get(rank), data.get(rank), SUM);
              }
              unused.synchronize();
            });
        assertThat(distinctInts(data.getFirst())).containsExactly(afterSums(job, 4));
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void threadsMayRaceThroughManyShortCalls(CallMode mode) {
    int calls = NeedsGpu.isEmulated() ? 2000 : 10_000;
    try (GpuRanks job = new GpuRanks(3, mode)) {
      List<Buffer> data = job.numbered(3000);
      job.inThreads(
          Thread.ofPlatform(),
          rank -> {
            Buffer[] parts = {data.get(rank), data.get(rank).slice(0, 500)};
            for (int call = 0; call < calls; call++) {
              job.startSum(rank, parts[call % 4 == 0 ? 0 : 1]);
            }
            job.finish(rank);
            assertThat(distinctInts(data.get(rank)))
                .containsExactly(afterSums(job, calls), afterSums(job, calls / 4));
          });
    }
  }

  @Test
  void theThreadIsLeftWithoutAContext() {
    try (GpuRanks job = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      job.inThreads(
          Thread.ofPlatform(),
          rank -> {
            job.startSum(rank, job.filled(rank, 10, 1));
            job.finish(rank);
            assertThat(CudaDriver.output(out -> CudaDriver.cuCtxPopCurrent_v2.invoke(out, 0, 0, 0)))
                .isZero();
          });
    }
  }

  @Test
  void workOnTheHandleFollowsCallsMadeBeforeItWasTaken() {
    try (GpuRanks job = new GpuRanks(2, CallMode.PRIVATE_STREAM)) {
      List<Buffer> data = job.numbered(1000);
      Buffer copy = job.filled(0, 1000, -1);
      job.startSum(0, data.get(0));
      copyOn(job, 0, data.get(0), copy);
      job.startSum(1, data.get(1));
      job.finish(0);
      assertThat(distinctInts(copy)).containsExactly(3);
    }
  }

  @Test
  void aCallRunsBetweenTheUsersOwnWork() {
    try (GpuRanks job = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      for (int count : COUNTS) {
        List<Buffer> inputs = job.numbered(count);
        List<Buffer> data = List.of(job.filled(0, count, 0), job.filled(1, count, 0));
        for (int rank = 0; rank < 2; rank++) {
          copyOn(job, rank, inputs.get(rank), data.get(rank));
          job.startSum(rank, data.get(rank));
          copyOn(job, rank, data.get(rank), inputs.get(rank));
        }
        job.forEachRank(job::finish);
        inputs.forEach(result -> assertThat(distinctInts(result)).containsExactly(3));
      }
    }
  }

  /** Enqueues a copy, which stands in for a user's kernel. */
  private static void copyOn(GpuRanks job, int rank, Buffer source, Buffer target) {
    long stream = job.stream(rank).handle();
    GpuDevice.gpuOf(job.device)
        .call(
            CudaDriver.cuMemcpyAsync,
            target.address(),
            source.address(),
            4 * source.count(),
            stream);
  }

  @Test
  void communicatorsThatShareAStreamKeepItsOrder() {
    try (GpuRanks first = new GpuRanks(2, CallMode.PRIVATE_STREAM);
        GpuRanks second = new GpuRanks(1, CallMode.PRIVATE_STREAM)) {
      List<Buffer> data = first.numbered(1000);
      first.startSum(0, data.get(0));
      second.rank(0).on(first.stream(0)).allReduce(data.get(0), data.get(0), ReduceOp.preMulSum(5));
      first.startSum(1, data.get(1));
      first.forEachRank(first::finish);
      assertThat(distinctInts(data.get(0))).containsExactly(15);
      assertThat(distinctInts(data.get(1))).containsExactly(3);
    }
  }

  @Test
  void oneRankMayUseTheDefaultStream() {
    try (GpuRanks job = new GpuRanks(2, CallMode.PRIVATE_STREAM)) {
      List<Buffer> data = job.numbered(1000);
      CudaStream legacy = job.device.wrapStream(0);
      job.rank(0).on(legacy).allReduce(data.get(0), data.get(0), SUM);
      job.rank(1).allReduce(data.get(1), data.get(1), SUM);
      legacy.synchronize();
      assertThat(distinctInts(data.get(0))).containsExactly(3);
    }
  }

  @Test
  void makingStreamsAndCommunicatorsWaitsForNoKernel() {
    try (GpuRanks job = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      List<Buffer> data = job.numbered(1000);
      job.startSum(0, data.get(0));
      Stream.generate(job.device::newStream).limit(200).toList().forEach(CudaStream::close);
      new GpuRanks(4, CallMode.SUBMIT).close();
      job.startSum(1, data.get(1));
      job.finish(0);
      assertThat(distinctInts(data.get(0))).containsExactly(3);
    }
  }

  @Test
  void splitKeepsTheGpu() {
    try (GpuRanks job = new GpuRanks(4, CallMode.SUBMIT)) {
      List<Buffer> data = job.numbered(5000);
      job.inThreads(
          Thread.ofPlatform(),
          rank -> {
            try (Communicator half = job.rank(rank).split(rank % 2, 0)) {
              Buffer sum = half.allocate(DataType.INT32, 5000);
              half.allReduce(data.get(rank), sum, SUM);
              assertThat(distinctInts(sum)).containsExactly(rank % 2 == 0 ? 4 : 6);
            }
          });
    }
  }

  @ParameterizedTest
  @CsvSource({"PRIVATE_STREAM,''", "EXPOSED_STREAM,''", "EXPOSED_STREAM,NCCL_ALGO=Ring"})
  void aWarmEnqueueAllocatesNothing(CallMode mode, String settings) {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    try (GpuRanks job =
        settings.isEmpty() ? new GpuRanks(2, mode) : GpuRanks.asSeparateGpus(2, settings)) {
      List<Buffer> data = job.numbered(4);
      Collectives[] ranks = {job.rank(0).on(job.stream(0)), job.rank(1).on(job.stream(1))};
      long allocated = -1;
      for (int round = 0; round < 50 && allocated != 0; round++) {
        long before = threads.getCurrentThreadAllocatedBytes();
        for (int call = 0; call < 4000; call++) {
          ranks[call % 2].allReduce(data.get(call % 2), data.get(call % 2), SUM);
        }
        allocated = threads.getCurrentThreadAllocatedBytes() - before;
        job.forEachRank(job::finish); // A backlog that keeps growing would need more memory.
      }
      assertThat(allocated).isZero();
    }
  }
}
