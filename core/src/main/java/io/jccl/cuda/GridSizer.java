package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.BLOCKS_PER_SM;
import static io.jccl.cuda.KernelSource.MAX_WORKERS;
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
 * @param sharers the largest number of ranks of one process on one GPU
 * @param multiprocessors the smallest number of SMs on any of the GPUs
 * @param fewest the user's lower limit on the blocks of a call that is large enough
 * @param most the user's upper limit on the blocks of a call
 */
record GridSizer(int ranks, int sharers, int multiprocessors, int threads, int fewest, int most) {
  static final int WARP = 32;

  /** The FIFO accesses of a step take up to two warps, with one thread each. */
  static final int FEWEST_THREADS = 2 * WARP;

  /**
   * Above this many steps for each thread, more blocks save more time than a second launch costs.
   */
  private static final int STEPS_WORTH_A_GATE = 8;

  /** Thread blocks synchronise at every message, so each should have a few steps of work. */
  private static final int STEPS_FOR_A_WORKER = 2;

  static GridSizer of(List<GpuPeerInfo> peerInfos) {
    Map<List<Object>, Long> sharers =
        peerInfos.stream()
            .collect(
                Collectors.groupingBy(p -> List.of(p.process(), p.gpu()), Collectors.counting()));
    int threads = least(peerInfos, GpuPeerInfo::threads) / WARP * WARP;
    return new GridSizer(
        peerInfos.size(),
        Collections.max(sharers.values()).intValue(),
        least(peerInfos, GpuPeerInfo::multiprocessors),
        Math.clamp(threads, FEWEST_THREADS, THREADS),
        least(peerInfos, GpuPeerInfo::fewestBlocks),
        least(peerInfos, GpuPeerInfo::mostBlocks));
  }

  private static int least(List<GpuPeerInfo> peerInfos, ToIntFunction<GpuPeerInfo> number) {
    return peerInfos.stream().mapToInt(number).min().orElseThrow();
  }

  /** Whether a two-shot call waits for its peers in a separate kernel, and so may fill the GPU. */
  boolean isGated(long bytes) {
    return most > waitingBlocks() && bytes > step() * STEPS_WORTH_A_GATE * ranks * waitingBlocks();
  }

  int twoShot(long bytes) {
    return blocks(bytes, step() * ranks, isGated(bytes) ? fullGpu() / sharers : waitingBlocks());
  }

  int fused(long bytes) {
    return blocks(bytes, step(), fullGpu());
  }

  /**
   * Returns the thread blocks of one chain with chunks of this size, if {@code chains} share the
   * launch.
   */
  int workers(long lapBytes, int strands, int room) {
    int share = Math.min(relayBlocks(), room) / strands;
    return blocks(lapBytes, step() * STEPS_FOR_A_WORKER, Math.min(share, MAX_WORKERS));
  }

  /**
   * Returns the blocks that a launch may use beside those of other launches. Kernels that wait must
   * never fill the GPU, so each launch takes half of what the others have left of three quarters of
   * it.
   */
  int roomBeside(int blocks) {
    return (fullGpu() * 3 / 4 - blocks) / 2;
  }

  /** Returns the thread blocks for a single-step launch, in which no block waits for long. */
  int turnWorkers(long lapBytes) {
    return blocks(
        lapBytes, step() * STEPS_FOR_A_WORKER, Math.min(fullGpu() / sharers, MAX_WORKERS));
  }

  /**
   * Returns the threads of a block. All chains of a launch must be resident at once, so blocks
   * shrink when there are many chains.
   */
  int relayThreads(int strands) {
    long share = (long) THREADS * relayBlocks() / strands / WARP * WARP;
    return Math.clamp(share, FEWEST_THREADS, threads);
  }

  private int blocks(long bytes, long bytesForEach, int room) {
    long wanted = Math.max(Math.ceilDiv(bytes, bytesForEach), Math.min(fewest, bytes / step()));
    return Math.clamp(wanted, 1, Math.clamp(room, 1, most));
  }

  private long step() {
    return 16L * threads;
  }

  /**
   * Limits blocks that wait to half of the SMs, which leaves the rest to the peers' and the user's
   * kernels.
   */
  private int waitingBlocks() {
    return Math.max(1, multiprocessors / 2 / sharers);
  }

  /**
   * Gives each rank at most its share of the SMs, and never over half, so that spinning kernels
   * cannot keep a late rank's kernel from starting.
   */
  private int relayBlocks() {
    return Math.clamp(multiprocessors / Math.max(2, sharers), 1, most);
  }

  private int fullGpu() {
    return multiprocessors * BLOCKS_PER_SM;
  }
}
