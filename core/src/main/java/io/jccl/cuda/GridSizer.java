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
 * How many blocks a call gets, and of how many threads. Threads of one process share these numbers,
 * since each works out its share of the data from them.
 *
 * @param ranks all ranks of the communicator
 * @param sharers the most of one process that are on one GPU
 * @param multiprocessors the fewest that one of the GPUs has
 * @param fewest blocks for a call that is large enough, by the user's settings; and the {@code
 *     most}
 */
record GridSizer(int ranks, int sharers, int multiprocessors, int threads, int fewest, int most) {
  static final int WARP = 32;

  /** The ports of a step take two warps. */
  static final int FEWEST_THREADS = 2 * WARP;

  /** The steps for each thread from which more blocks save more than a second launch costs. */
  private static final int STEPS_WORTH_A_GATE = 8;

  /** Workers meet at every message, so each should have a few steps to take. */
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

  /** Whether a two-shot call waits in a kernel of its own, and may then fill the GPU. */
  boolean isGated(long bytes) {
    return most > waitingBlocks() && bytes > step() * STEPS_WORTH_A_GATE * ranks * waitingBlocks();
  }

  int twoShot(long bytes) {
    return blocks(bytes, step() * ranks, isGated(bytes) ? fullGpu() / sharers : waitingBlocks());
  }

  int fused(long bytes) {
    return blocks(bytes, step(), fullGpu());
  }

  /** How many workers a strand gets for laps of this length, if so many share the launch. */
  int workers(long lapBytes, int strands, int room) {
    int share = Math.min(relayBlocks(), room) / strands;
    return blocks(lapBytes, step() * STEPS_FOR_A_WORKER, Math.min(share, MAX_WORKERS));
  }

  /** Launches that wait must never fill the GPU, so each takes half of what others have left. */
  int roomBeside(int blocks) {
    return (fullGpu() * 3 / 4 - blocks) / 2;
  }

  /** For one turn, in which no block waits for long. */
  int turnWorkers(long lapBytes) {
    return blocks(
        lapBytes, step() * STEPS_FOR_A_WORKER, Math.min(fullGpu() / sharers, MAX_WORKERS));
  }

  /** All strands of a launch must be resident at once, so many of them get small blocks. */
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

  /** Blocks that wait leave half of the multiprocessors to the peers' and the user's kernels. */
  private int waitingBlocks() {
    return Math.max(1, multiprocessors / 2 / sharers);
  }

  /** As long as one rank of the GPU is missing, whole multiprocessors are free for it. */
  private int relayBlocks() {
    return Math.clamp(multiprocessors / Math.max(2, sharers), 1, most);
  }

  private int fullGpu() {
    return multiprocessors * BLOCKS_PER_SM;
  }
}
