package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.BOARD_BYTES;

import io.jccl.memory.CleanupStack;
import io.jccl.program.Repertoire;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.LongStream;

/** What one rank's kernels keep in memory: its board, the ends of its FIFOs, and its statuses. */
final class Premises implements AutoCloseable {
  private static final int MUSTER_BYTES = 8;

  final Shelf shelf;
  final AbortWord abortWord;

  private final GpuDevice device;
  private final int lanes;
  private final long endsBytes;

  /** The board, the ends, the musters and the scratch memory. */
  private final Window onGpu;

  /** A status for each lane, and then the abort word. */
  private final Window onHost;

  Premises(GpuDevice device, Wiring wiring, CleanupStack cleanup) {
    this.device = device;
    lanes = 1 + 2 * wiring.grids().ranks();
    endsBytes = (long) wiring.ends().size() * End.BYTES;
    long scratch = wiring.repertoire().hasSchedules() ? Repertoire.SCRATCH_BYTES : 0;
    onGpu = Window.pooled(device, scratchOffset() + scratch);
    cleanup.add(onGpu::close);
    shelf = new Shelf(device, cleanup);
    onHost = Pinned.take(device, (lanes + 1L) * Status.BYTES);
    abortWord = new AbortWord(onHost.address + (long) lanes * Status.BYTES);
  }

  private long scratchOffset() {
    return (BOARD_BYTES + endsBytes + (long) lanes * MUSTER_BYTES + 255) & -256;
  }

  long board() {
    return onGpu.address;
  }

  /** Writes the first fields of {@code Board} in {@code board.cuh}, and the ends. */
  void furnish(Wiring wiring, List<Long> boardsOfThreads) {
    LongStream.Builder fields =
        LongStream.builder()
            .add(wiring.rank())
            .add(wiring.grids().ranks())
            .add(wiring.gpus().size() > 1 ? 1 : 0)
            .add(onHost.address)
            .add(abortWord.address())
            .add(board() + BOARD_BYTES)
            .add(board() + BOARD_BYTES + endsBytes)
            .add(board() + scratchOffset());
    boardsOfThreads.forEach(fields::add);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment image = arena.allocate(BOARD_BYTES + endsBytes, 8);
      image.copyFrom(MemorySegment.ofArray(fields.build().toArray()));
      for (int i = 0; i < wiring.ends().size(); i++) {
        wiring.ends().get(i).writeTo(image, BOARD_BYTES + (long) i * End.BYTES);
      }
      device.memory().upload(image, board());
    }
  }

  Status status(int lane) {
    return new Status(onHost.segment().asSlice((long) lane * Status.BYTES, Status.BYTES));
  }

  @Override
  public void close() {
    onHost.close();
  }
}
