package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.BOARD_BYTES;

import io.jccl.memory.CleanupStack;
import io.jccl.program.GpuPlanner;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.LongStream;

/**
 * Owns the memory in which one rank's kernels keep their state: the device comm, the FIFO endpoints
 * and the status of each call queue.
 */
final class DeviceCommMemory implements AutoCloseable {
  private static final int MUSTER_BYTES = 8;

  final ProgramStore programStore;
  final AbortWord abortWord;

  private final GpuDevice device;
  private final int lanes;
  private final long endsBytes;

  /** Holds the device comm, the endpoints, the grid barriers and the scratch memory. */
  private final DeviceRegion onGpu;

  /** Holds a status for each call queue, followed by the abort word. */
  private final DeviceRegion onHost;

  DeviceCommMemory(GpuDevice device, GpuConnections connections, CleanupStack cleanup) {
    this.device = device;
    lanes = 1 + 2 * connections.gridSizer().ranks();
    endsBytes = (long) connections.endpoints().size() * FifoEndpoint.BYTES;
    long scratch = connections.gpuPlanner().hasSchedules() ? GpuPlanner.SCRATCH_BYTES : 0;
    onGpu = DeviceRegion.pooled(device, scratchOffset() + scratch);
    cleanup.add(onGpu::close);
    programStore = new ProgramStore(device, cleanup);
    onHost = PinnedMemoryPool.take(device, (lanes + 1L) * KernelStatus.BYTES);
    abortWord = new AbortWord(onHost.address + (long) lanes * KernelStatus.BYTES);
  }

  private long scratchOffset() {
    return (BOARD_BYTES + endsBytes + (long) lanes * MUSTER_BYTES + 255) & -256;
  }

  long board() {
    return onGpu.address;
  }

  /**
   * Writes the first fields of {@code DeviceComm} in {@code device_comm.cuh}, and the endpoints.
   */
  void furnish(GpuConnections connections, List<Long> boardsOfThreads) {
    LongStream.Builder fields =
        LongStream.builder()
            .add(connections.rank())
            .add(connections.gridSizer().ranks())
            .add(connections.gpus().size() > 1 ? 1 : 0)
            .add(onHost.address)
            .add(abortWord.address())
            .add(board() + BOARD_BYTES)
            .add(board() + BOARD_BYTES + endsBytes)
            .add(board() + scratchOffset());
    boardsOfThreads.forEach(fields::add);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment image = arena.allocate(BOARD_BYTES + endsBytes, 8);
      image.copyFrom(MemorySegment.ofArray(fields.build().toArray()));
      for (int i = 0; i < connections.endpoints().size(); i++) {
        connections.endpoints().get(i).writeTo(image, BOARD_BYTES + (long) i * FifoEndpoint.BYTES);
      }
      device.memory().upload(image, board());
    }
  }

  KernelStatus status(int lane) {
    return new KernelStatus(
        onHost.segment().asSlice((long) lane * KernelStatus.BYTES, KernelStatus.BYTES));
  }

  @Override
  public void close() {
    onHost.close();
  }
}
