package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.RawCuda.cuda;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.Arena;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests calls on streams of green contexts, which have only some of a GPU's multiprocessors. */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuGreenContextTest {
  private static final int RESOURCE_BYTES = 1024;
  private static final int MULTIPROCESSOR_RESOURCE = 1;
  private static final int WITH_DEFAULT_STREAM = 1;
  private static final int NON_BLOCKING = 1;

  /** A stream of its own green context, which has about a quarter of the GPU. */
  private record GreenStream(long context, long handle) implements AutoCloseable {
    static GreenStream on(int gpu) {
      try (Arena arena = Arena.ofConfined()) {
        long all = arena.allocate(RESOURCE_BYTES, 8).address();
        long part = arena.allocate(RESOURCE_BYTES, 8).address();
        long parts = arena.allocateFrom(JAVA_INT, 1).address();
        int size = GpuContext.open(gpu).multiprocessors() / 4;
        cuda("cuDeviceGetDevResource", gpu, all, MULTIPROCESSOR_RESOURCE);
        cuda("cuDevSmResourceSplitByCount", part, parts, all, 0, 0, size);
        long descriptor = CudaDriver.output(out -> cuda("cuDevResourceGenerateDesc", out, part, 1));
        long context =
            CudaDriver.output(
                out -> cuda("cuGreenCtxCreate", out, descriptor, gpu, WITH_DEFAULT_STREAM));
        return new GreenStream(
            context,
            CudaDriver.output(out -> cuda("cuGreenCtxStreamCreate", out, context, NON_BLOCKING)));
      }
    }

    @Override
    public void close() {
      cuda("cuStreamDestroy_v2", handle);
      cuda("cuGreenCtxDestroy", context);
    }
  }

  @BeforeEach
  void needsGreenContexts() {
    assumeTrue(RawCuda.driverVersion() >= 12050, "streams of green contexts need CUDA 12.5");
  }

  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({"100,''", "1000000,''", "1000000,NCCL_P2P_DISABLE=1"})
  void eagerCallsAndReplaysRunOnGreenStreams(int count, String settings) {
    try (GreenStream first = GreenStream.on(0);
        GreenStream second = GreenStream.on(0)) {
      List<CudaStream> streams =
          List.of(
              CudaDevice.of(0).wrapStream(first.handle),
              CudaDevice.of(0).wrapStream(second.handle));
      ThreadRanks.runConcurrently(
          Thread.ofPlatform(),
          Communicator.initAll(Collections.nCopies(2, HostComparison.config(0, settings))),
          ThreadRanks.thenClose(comm -> run(comm, streams.get(comm.rank()), count)));
    }
  }

  /** The group needs a side stream, and so events that are recorded on the green stream. */
  private static void run(Communicator comm, CudaStream stream, int count) {
    RawCuda.makeContextCurrent();
    Buffer data = comm.allocate(DataType.INT32, count);
    Buffer sent = comm.allocate(DataType.INT32, count);
    Buffer received = comm.allocate(DataType.INT32, count);
    Buffer.of(IntStream.generate(() -> comm.rank() + 1).limit(count).toArray()).copyTo(data);
    data.copyTo(sent);
    Runnable calls =
        () ->
            comm.on(stream)
                .group(
                    group -> {
                      group.allReduce(data, data, SUM);
                      group.send(sent, 1 - comm.rank());
                      group.recv(received, 1 - comm.rank());
                    });
    calls.run();
    stream.synchronize();
    try (RawGraph graph = RawGraph.capture(stream, calls)) {
      graph.upload(stream);
      comm.barrier();
      graph.launch(stream);
      calls.run();
      stream.synchronize();
      comm.barrier();
    }
    assertThat(GpuRanks.distinctInts(data)).containsExactly(12);
    assertThat(GpuRanks.distinctInts(received)).containsExactly(2 - comm.rank());
  }

  @Test
  void aGreenStreamHasFewerMultiprocessors() {
    GpuContext gpu = GpuContext.open(0);
    try (GreenStream green = GreenStream.on(0)) {
      int all = gpu.multiprocessors();
      assertThat(gpu.multiprocessorsOf(green.handle)).isBetween(all / 4, all - 1);
      assertThat(gpu.multiprocessorsOf(0)).isEqualTo(all);
    }
  }

  @Test
  void aGreenStreamOfAnotherGpuIsRefused() {
    assumeTrue(GpuContext.count() > 1, "needs two GPUs");
    try (GreenStream green = GreenStream.on(1)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> CudaDevice.of(0).wrapStream(green.handle))
          .withMessageContaining("primary context or a green context of GPU 0");
    }
  }

  @Test
  void aStreamOfAnUnrelatedContextIsRefused() {
    assumeTrue(RawCuda.has("cuCtxCreate_v2"), "the emulator has no unrelated contexts");
    long context = CudaDriver.output(out -> cuda("cuCtxCreate_v2", out, 0, 0));
    try {
      long stream = CudaDriver.output(out -> cuda("cuStreamCreate", out, NON_BLOCKING));
      assertThatIllegalArgumentException().isThrownBy(() -> CudaDevice.of(0).wrapStream(stream));
    } finally {
      cuda("cuCtxDestroy_v2", context);
    }
  }
}
