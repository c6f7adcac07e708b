package io.jccl.nccl;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.cuda.NcclInterop;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.wait.Threads;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Makes calls on a single-rank communicator during a process's first init on a GPU, so that the JIT
 * compiles their code path. An interpreted call takes 40 times as long to enqueue, and a short
 * program such as nccl-tests would measure little else.
 *
 * <p>No init returns before the warm-up has ended. The warm-up allocates and frees GPU memory,
 * which could break the program's graph capture or wait for its kernels.
 */
final class JitWarmUp {
  /** Enough rounds for HotSpot's top tier, which begins at 15,000 calls of a method. */
  private static final int MAX_ROUNDS = 1000;

  /**
   * If the init ends sooner, the warm-up still makes enough calls to reach the first JIT tier, and
   * leaves it time to compile.
   */
  private static final int MIN_ROUNDS = 24;

  private static final long MIN_NANOS = 80_000_000;

  private static final int CALLS_PER_ROUND = 32;
  private static final int BYTES = 4 << 20;

  /** A count that is too long for packets. */
  private static final int LONG_COUNT = 160_000;

  private static final int ALL_REDUCE = 0;
  private static final int ALL_GATHER = 4;
  private static final int SEND = 8;
  private static final int RECV = 9;
  private static final int FLOAT32 = 7;

  /**
   * These settings are cleared, since their output would show the user the warm-up's communicator.
   */
  private static final List<Setting<?>> DISABLED_SETTINGS =
      List.of(
          Settings.DEBUG, Settings.TRACE_DIR, Settings.TOPO_DUMP_FILE, Settings.GRAPH_DUMP_FILE);

  private static @Nullable Thread thread; // guarded by the class
  private static volatile boolean isAwaited;

  private JitWarmUp() {}

  static <T> T runDuring(CommConfig options, Supplier<T> init) {
    Thread warmUp = options.config().device().map(JitWarmUp::startOnce).orElse(null);
    try {
      return init.get();
    } finally {
      if (warmUp != null) {
        isAwaited = true;
        Threads.join(warmUp);
      }
    }
  }

  private static synchronized Thread startOnce(CudaDevice device) {
    if (thread == null) {
      thread = Threads.daemon("jccl-nccl-warm-up", () -> run(device));
      thread.start();
    }
    return thread;
  }

  private static void run(CudaDevice device) {
    Config.Builder config = Config.builder().device(device);
    DISABLED_SETTINGS.forEach(setting -> config.set(setting.name(), ""));
    NcclComm comm = CommHandles.create(new CommConfig(config.build(), true));
    long memory = 0;
    try (CudaStream stream = device.newStream();
        Communicator singleRank = Communicator.initAll(1, comm.config.config()).getFirst()) {
      comm.setCommunicator(singleRank);
      memory = NcclInterop.allocate(device, BYTES);
      long startNanos = System.nanoTime();
      for (int round = 0; round < MAX_ROUNDS && !shouldStop(round, startNanos); round++) {
        enqueueRound(comm, memory + round * 1024L, stream.handle());
        stream.synchronize();
      }
    } catch (JcclException | IllegalArgumentException e) {
      // The init hits the same problem and reports it, or else works without the warm-up.
    } finally {
      CommHandles.remove(comm);
      if (memory != 0) {
        NcclMemory.free(memory);
      }
    }
  }

  private static boolean shouldStop(int rounds, long startNanos) {
    return isAwaited && rounds >= MIN_ROUNDS && System.nanoTime() - startNanos > MIN_NANOS;
  }

  /**
   * Mixes short and long, in-place and out-of-place, single and grouped calls, and transfers,
   * because the JIT leaves out branches that it has not seen.
   */
  private static void enqueueRound(NcclComm comm, long send, long stream) {
    for (int call = 0; call < CALLS_PER_ROUND; call++) {
      boolean grouped = call % 3 == 0;
      int kind = call % 5 == 0 ? ALL_GATHER : ALL_REDUCE;
      long recv = call % 2 == 0 ? send : send + BYTES / 2;
      long count = call % 4 == 3 ? LONG_COUNT : call % 7 == 0 ? 4096 : 4;
      Nccl.enqueue(grouped, kind, send, recv, count, FLOAT32, 0, 0, comm.handle, stream);
      if (grouped) {
        Nccl.launchGroup();
      }
      if (call % 2 == 1) {
        Nccl.enqueue(true, SEND, send, 0, count, FLOAT32, 0, 0, comm.handle, stream);
        Nccl.enqueue(true, RECV, 0, recv, count, FLOAT32, 0, 0, comm.handle, stream);
        Nccl.launchGroup();
      }
    }
  }
}
