package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.BLOCKS_PER_SM;
import static io.jccl.cuda.KernelSource.MAX_THREAD_BLOCKS;
import static io.jccl.cuda.KernelSource.THREADS;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;

/**
 * Chooses the number of thread blocks for a call, and the number of threads in each. Ranks that are
 * threads of one process use the same numbers, because each derives its share of the data from
 * them.
 *
 * @param ranks the number of ranks in the communicator
 * @param ranksPerGpu the largest number of ranks of one process on one GPU
 * @param multiprocessors the smallest number of SMs on any of the GPUs
 * @param minBlocks the user's lower limit on the blocks of a call that is large enough
 * @param maxBlocks the user's upper limit on the blocks of a call
 */
record GridSizer(
    int ranks, int ranksPerGpu, int multiprocessors, int threads, int minBlocks, int maxBlocks) {
  static final int WARP = 32;

  /** The FIFO accesses of a program's step take up to two warps, with one thread each. */
  static final int MIN_THREADS = 2 * WARP;

  /**
   * Above this many loop iterations of 16 bytes for each thread, more blocks save more time than a
   * second launch costs.
   */
  private static final int ITERATIONS_WORTH_A_WAIT_KERNEL = 8;

  /** Thread blocks synchronise at every message, so each should have a few iterations of work. */
  private static final int ITERATIONS_PER_BLOCK = 2;

  static GridSizer of(List<GpuPeerInfo> peerInfos) {
    Map<List<Object>, Long> ranksPerGpu =
        peerInfos.stream()
            .collect(
                Collectors.groupingBy(p -> List.of(p.process(), p.gpu()), Collectors.counting()));
    int threads = minOf(peerInfos, GpuPeerInfo::threads) / WARP * WARP;
    return new GridSizer(
        peerInfos.size(),
        Collections.max(ranksPerGpu.values()).intValue(),
        minOf(peerInfos, GpuPeerInfo::multiprocessors),
        Math.clamp(threads, MIN_THREADS, THREADS),
        minOf(peerInfos, GpuPeerInfo::minBlocks),
        minOf(peerInfos, GpuPeerInfo::maxBlocks));
  }

  private static int minOf(List<GpuPeerInfo> peerInfos, ToIntFunction<GpuPeerInfo> number) {
    return peerInfos.stream().mapToInt(number).min().orElseThrow();
  }

  /** Whether a two-shot call waits for its peers in a separate kernel, and so may fill the GPU. */
  boolean usesWaitKernel(long bytes) {
    return maxBlocks > waitingBlocks()
        && bytes > bytesPerIteration() * ITERATIONS_WORTH_A_WAIT_KERNEL * ranks * waitingBlocks();
  }

  int twoShot(long bytes) {
    return blocks(
        bytes,
        bytesPerIteration() * ranks,
        usesWaitKernel(bytes) ? fullGpuBlocks() / ranksPerGpu : waitingBlocks());
  }

  int fused(long bytes) {
    return blocks(bytes, bytesPerIteration(), fullGpuBlocks());
  }

  /**
   * Returns the thread blocks of one chain with chunks of this size, if {@code chains} share the
   * launch.
   */
  int chainBlocks(long chunkBytes, int chains, int available) {
    int share = Math.min(programBlocks(), available) / chains;
    return blocks(
        chunkBytes, bytesPerIteration() * ITERATIONS_PER_BLOCK, Math.min(share, MAX_THREAD_BLOCKS));
  }

  /**
   * Returns the blocks that a launch may use beside those of other launches. Kernels that wait must
   * never fill the GPU. So all launches share three quarters of its blocks, and each takes half of
   * what the others have left.
   */
  int availableBlocks(int blocksOfOthers) {
    return (fullGpuBlocks() * 3 / 4 - blocksOfOthers) / 2;
  }

  /** Returns the thread blocks for a single-step launch, in which no block waits for long. */
  int singleStepBlocks(long chunkBytes) {
    return blocks(
        chunkBytes,
        bytesPerIteration() * ITERATIONS_PER_BLOCK,
        Math.min(fullGpuBlocks() / ranksPerGpu, MAX_THREAD_BLOCKS));
  }

  /**
   * Returns the threads of a block. All chains of a launch must be resident at once, so blocks
   * shrink when there are many chains.
   */
  int programThreads(int chains) {
    long share = (long) THREADS * programBlocks() / chains / WARP * WARP;
    return Math.clamp(share, MIN_THREADS, threads);
  }

  private int blocks(long bytes, long bytesPerBlock, int available) {
    long wanted =
        Math.max(
            Math.ceilDiv(bytes, bytesPerBlock), Math.min(minBlocks, bytes / bytesPerIteration()));
    return Math.clamp(wanted, 1, Math.clamp(available, 1, maxBlocks));
  }

  private long bytesPerIteration() {
    return 16L * threads;
  }

  /**
   * Limits blocks that wait to half of the SMs, which leaves the rest to the peers' and the user's
   * kernels.
   */
  private int waitingBlocks() {
    return Math.max(1, multiprocessors / 2 / ranksPerGpu);
  }

  /**
   * Gives each rank at most its share of the SMs, and never over half, so that spinning kernels
   * cannot keep a late rank's kernel from starting.
   */
  private int programBlocks() {
    return Math.clamp(multiprocessors / Math.max(2, ranksPerGpu), 1, maxBlocks);
  }

  private int fullGpuBlocks() {
    return multiprocessors * BLOCKS_PER_SM;
  }
}
