package io.jccl.cuda.plan;

import static io.jccl.cuda.abi.KernelLimits.BLOCKS_PER_SM;
import static io.jccl.cuda.abi.KernelLimits.MAX_CHANNELS;
import static io.jccl.cuda.abi.KernelLimits.MAX_STEP_FIFOS;
import static io.jccl.cuda.abi.KernelLimits.MAX_THREAD_BLOCKS;
import static io.jccl.cuda.abi.KernelLimits.THREADS;
import static io.jccl.cuda.abi.KernelLimits.WARP;

import io.jccl.cuda.abi.KernelLimits;
import io.jccl.program.ChunkLayout;
import io.jccl.program.Program;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Limits the thread blocks of a rank's kernels, and the threads in each. It is the same on all
 * ranks. Blocks that wait for a peer must never fill the GPU, because the kernel that they wait for
 * might then be unable to start.
 *
 * @param ranks the number of ranks in the communicator
 * @param ranksPerGpu the largest number of ranks of one process on one GPU
 * @param asSeparateGpus whether such ranks act as if each had the GPU to itself
 * @param multiprocessors the smallest number of SMs on any of the GPUs
 * @param minBlocks the user's lower limit on the blocks of a call that is large enough
 * @param maxBlocks the user's upper limit on the blocks of a call
 */
public record GridSizer(
    int ranks,
    int ranksPerGpu,
    boolean asSeparateGpus,
    int multiprocessors,
    int threads,
    int minBlocks,
    int maxBlocks) {
  /** Enough blocks to fill NVLink, which leave three quarters of an H100 to the user's kernels. */
  public static final int DEFAULT_BLOCKS = 32;

  private static final int MIN_THREADS = MAX_STEP_FIFOS;

  /** With packets, each field of a header takes a thread. */
  static final int MIN_THREADS_PER_RANK = 4;

  /** A further block pays for its synchronisation if each of its threads moves this much. */
  private static final int BYTES_PER_THREAD = 32;

  /** What one warp moves with one instruction. */
  private static final int MIN_SHARE_BYTES = 512;

  private static final int HARDWARE_QUEUES = 32;
  private static final int MAX_RESERVED_STREAMS = 256;

  public GridSizer {
    int forHeaders = Math.min(ranks, KernelLimits.MAX_RANKS) * MIN_THREADS_PER_RANK;
    threads =
        Math.clamp(threads, Math.max(MIN_THREADS, Math.ceilDiv(forHeaders, WARP) * WARP), THREADS);
  }

  /** Returns the limits of ranks that each have a GPU, and all have the same settings. */
  public static GridSizer of(int ranks, int multiprocessors, Settings settings) {
    return new GridSizer(
        ranks,
        1,
        false,
        multiprocessors,
        // As in NCCL, a number that is no multiple of a warp is ignored.
        settings.find(Settings.NTHREADS).filter(n -> n % WARP == 0).orElse(THREADS),
        configuredValues(settings, Settings.MIN_CTAS, Settings.MIN_NCHANNELS, Settings.MIN_NRINGS)
            .max()
            .orElse(1),
        configuredValues(settings, Settings.MAX_CTAS, Settings.MAX_NCHANNELS, Settings.MAX_NRINGS)
            .min()
            .orElse(Integer.MAX_VALUE));
  }

  /**
   * Returns the values of those settings that are set. NCCL runs one thread block for each channel,
   * so its channel limits count as block limits.
   */
  private static IntStream configuredValues(
      Settings settings, Setting<Integer> a, Setting<Integer> b, Setting<Integer> c) {
    return Stream.of(a, b, c)
        .flatMap(each -> settings.find(each).stream())
        .mapToInt(n -> Math.max(n, 1));
  }

  /** Returns the most blocks of a launch that waits for peers, which is also its channels. */
  public int blockLimit() {
    return Math.min(blocksWithoutUserLimit(), maxBlocks);
  }

  /**
   * Ranks on one GPU share half of its SMs, and leave the rest to the kernels that produce a late
   * rank's input. Ranks that act as separate GPUs need only fit on it together.
   */
  int blocksWithoutUserLimit() {
    int share =
        asSeparateGpus
            ? Math.min(multiprocessors / 2, fullGpuBlocks() / ranksPerGpu)
            : multiprocessors / 2 / ranksPerGpu;
    return Math.clamp(share, 1, Math.clamp(minBlocks, DEFAULT_BLOCKS, MAX_CHANNELS));
  }

  /**
   * Returns the blocks that a launch may use beside those of other launches. All launches share
   * three quarters of the GPU, and each takes half of what the others have left.
   */
  public int availableBlocks(int blocksOfOthers) {
    int shared = fullGpuBlocks() * 3 / 4;
    return blocksOfOthers == 0
        ? blockLimit()
        : Math.clamp((shared - blocksOfOthers) / 2, 1, blockLimit());
  }

  /** Returns the most blocks of a launch in which no block waits for long. */
  public int blocksWithoutWaits() {
    return Math.clamp(fullGpuBlocks() / ranksPerGpu, 1, Math.min(maxBlocks, MAX_THREAD_BLOCKS));
  }

  /** Returns how many blocks should share the moving of some bytes, up to a limit. */
  public int blocksFor(long bytes, int limit) {
    long bytesPerBlock = (long) BYTES_PER_THREAD * threads;
    long wanted =
        Math.max(
            Math.ceilDiv(bytes, bytesPerBlock), Math.min(minBlocks, 2 * bytes / bytesPerBlock));
    return Math.clamp(wanted, 1, limit);
  }

  /** Returns how many blocks should run a program, up to a limit. */
  public int programBlocks(Program program, ChunkLayout layout, int limit) {
    if (program.usesPackets()) {
      int warpsPerBlock = programThreads(program, layout) / WARP - 1;
      return Math.clamp(Math.ceilDiv(packetWarps(program, layout), warpsPerBlock), 1, limit);
    }
    int shares = Math.ceilDiv(layout.chunkBytes, MIN_SHARE_BYTES);
    return blocksFor(program.bytesPerStep(layout), Math.min(limit, shares));
  }

  /** Returns the threads of a block that runs a program. Some of its warps move no data. */
  public int programThreads(Program program, ChunkLayout layout) {
    int most = Math.max(threads, (KernelLimits.CONTROL_WARPS + 1) * WARP);
    return program.usesPackets() ? Math.min(most, (packetWarps(program, layout) + 1) * WARP) : most;
  }

  private static int packetWarps(Program program, ChunkLayout layout) {
    return program.channels() * layout.chunkBytes / Program.WARP_PACKET_BYTES;
  }

  /**
   * Returns the threads of each block, for a launch whose blocks must all be resident at once. They
   * shrink if there are more blocks than the limit.
   */
  public int threadsFor(int blocks) {
    return Math.clamp((long) THREADS * blockLimit() / blocks / WARP * WARP, MIN_THREADS, threads);
  }

  /**
   * Returns the threads of a block in which each has one of some packets, and a warp the header.
   */
  public int threadsForPackets(long packets) {
    return Math.clamp((packets + 2 * WARP - 1) / WARP * WARP, MIN_THREADS, threads);
  }

  /**
   * Returns how many streams a process should be able to create on a GPU without waiting for its
   * kernels. A rank can use one for each hardware queue. Threads that share a GPU get more, because
   * any thread's wait could keep it from launching the kernel that the others wait for.
   */
  public int streamsToReserve() {
    return ranksPerGpu > 1 && !asSeparateGpus
        ? MAX_RESERVED_STREAMS
        : Math.min(HARDWARE_QUEUES * ranksPerGpu, MAX_RESERVED_STREAMS);
  }

  private int fullGpuBlocks() {
    return multiprocessors * BLOCKS_PER_SM;
  }
}
