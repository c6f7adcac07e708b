package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.BLOCKS_PER_SM;
import static io.jccl.cuda.KernelSource.THREADS;

import java.util.Collections;
import java.util.List;

/**
 * How many blocks a call gets. All ranks of a communicator share these numbers, since each works
 * out its share of the data from them.
 *
 * @param ranks all ranks of the communicator
 * @param sharers the most that are on one GPU
 * @param multiprocessors the fewest that one of the GPUs has
 */
record Grids(int ranks, int sharers, int multiprocessors) {
  private static final long BYTES_A_STEP = 16L * THREADS;

  /** The steps for each thread from which more blocks save more than a second launch costs. */
  private static final int STEPS_WORTH_A_GATE = 8;

  /** For ranks on these GPUs. */
  static Grids of(List<GpuDevice> devices) {
    return new Grids(
        devices.size(),
        devices.stream().mapToInt(gpu -> Collections.frequency(devices, gpu)).max().orElseThrow(),
        devices.stream().mapToInt(GpuDevice::multiprocessors).min().orElseThrow());
  }

  /** Whether a two-shot call waits in a kernel of its own, and may then fill the GPU. */
  boolean isGated(long bytes) {
    return bytes > BYTES_A_STEP * STEPS_WORTH_A_GATE * ranks * waitingBlocks();
  }

  int twoShot(long bytes) {
    int most = isGated(bytes) ? Math.max(1, fullGpu() / sharers) : waitingBlocks();
    return Math.clamp(Math.ceilDiv(bytes, BYTES_A_STEP * ranks), 1, most);
  }

  int fused(long bytes) {
    return Math.clamp(Math.ceilDiv(bytes, BYTES_A_STEP), 1, fullGpu());
  }

  /** Blocks that wait leave half of the multiprocessors to the peers' and the user's kernels. */
  private int waitingBlocks() {
    return Math.max(1, multiprocessors / 2 / sharers);
  }

  private int fullGpu() {
    return multiprocessors * BLOCKS_PER_SM;
  }
}
