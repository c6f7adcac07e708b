package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuLaunchKernelEx;
import static io.jccl.cuda.KernelSource.MAX_RANKS;
import static io.jccl.cuda.KernelSource.ONE_SHOT_BYTES;
import static io.jccl.cuda.KernelSource.THREADS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Launches the kernels on one rank's board. One thread at a time uses it. */
final class Launcher {
  // CUlaunchConfig: the grid's and the block's three sizes, the stream, and attributes.
  private static final int CONFIG_BYTES = 56;
  private static final int GRID_X = 0;
  private static final int BLOCK_X = 12;
  private static final int STREAM = 32;
  private static final int ATTRIBUTES = 40;
  private static final int ATTRIBUTE_COUNT = 48;

  // CUlaunchAttribute: an id, and a value at 8.
  private static final int ATTRIBUTE_BYTES = 72;
  private static final int PROGRAMMATIC_STREAM_SERIALIZATION = 6;
  private static final int FIRST_ARCHITECTURE_TO_START_EARLY = 90;

  /**
   * Too short a pause for the stream's hardware queue to be given away: that takes many launches.
   */
  private static final long QUIET_NANOS = 100_000;

  // Launch in all_reduce.cu: the board, the call, then buffers.
  private static final int CALL = 8;
  private static final int BUFFERS = CALL + Request.CALL_BYTES;

  private static final int WARP = 32;

  private final GpuDevice device;
  private final Kernels kernels;
  private final Grids grids;
  private final MemorySegment config;
  private final MemorySegment argument;
  private final MemorySegment arguments;
  private final MemorySegment earlyStart;
  private long lastStream = -1;
  private long lastNanos;

  Launcher(GpuDevice device, Kernels kernels, Grids grids, long board) {
    this.device = device;
    this.kernels = kernels;
    this.grids = grids;
    Arena arena = Arena.ofAuto();
    config = arena.allocate(CONFIG_BYTES, 64);
    MemorySegment.copy(new int[] {1, 1, 1, 1, 1, 1}, 0, config, JAVA_INT, GRID_X, 6);
    argument = arena.allocate(BUFFERS + MAX_RANKS * Request.BUFFERS_BYTES, 64);
    argument.set(JAVA_LONG, 0, board);
    arguments = arena.allocateFrom(JAVA_LONG, argument.address());
    earlyStart = arena.allocate(ATTRIBUTE_BYTES, 8);
    earlyStart.set(JAVA_INT, 0, PROGRAMMATIC_STREAM_SERIALIZATION);
    earlyStart.set(JAVA_INT, 8, 1);
    config.set(JAVA_LONG, ATTRIBUTES, earlyStart.address());
    if (device.architecture() >= FIRST_ARCHITECTURE_TO_START_EARLY) {
      config.set(JAVA_INT, ATTRIBUTE_COUNT, 1); // see awaitKernelAhead in all_reduce.cu
    }
  }

  /** Launches this rank's part of a call, which meets the other parts on the GPU. */
  void launch(Request request, long stream) {
    request.writeCall(argument, CALL);
    request.writeBuffers(argument, BUFFERS);
    if (request.bytes <= ONE_SHOT_BYTES) {
      run(kernels.oneShot(), 1, THREADS, stream);
      return;
    }
    if (grids.isGated(request.bytes)) {
      run(kernels.gate(), 1, WARP, stream);
    }
    run(kernels.twoShot(), grids.twoShot(request.bytes), THREADS, stream);
  }

  /** Launches the matching requests of all ranks as one kernel. */
  void launchFused(Request[] requests, long stream) {
    requests[0].writeCall(argument, CALL);
    for (int rank = 0; rank < requests.length; rank++) {
      requests[rank].writeBuffers(argument, BUFFERS + (long) rank * Request.BUFFERS_BYTES);
    }
    run(kernels.fused(), grids.fused(requests[0].bytes), THREADS, stream);
  }

  private void run(long kernel, int blocks, int threads, long stream) {
    config.set(JAVA_INT, GRID_X, blocks);
    config.set(JAVA_INT, BLOCK_X, threads);
    config.set(JAVA_LONG, STREAM, stream);
    if (stream == lastStream && System.nanoTime() - lastNanos < QUIET_NANOS) {
      cuLaunchKernelEx.check(
          device.invokeOn(stream, cuLaunchKernelEx, config.address(), kernel, arguments.address()));
    } else {
      device.callInTurn(cuLaunchKernelEx, config.address(), kernel, arguments.address(), 0);
    }
    lastStream = stream;
    lastNanos = System.nanoTime();
  }
}
