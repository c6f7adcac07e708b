package io.jccl.nccl;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.communicator.CallWarmUp;
import io.jccl.cuda.NcclInterop;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Warms up the calls on a GPU with a single-rank communicator. A short program such as nccl-tests
 * would otherwise measure little but the interpreter.
 *
 * <p>The warm-up allocates and frees GPU memory, which could break the program's graph capture or
 * wait for its kernels, so no init may return before it has ended.
 */
final class GpuCallWarmUp extends CallWarmUp {
  /** Enough rounds for HotSpot's top tier, which begins at 15,000 calls of a method. */
  private static final int MAX_ROUNDS = 1000;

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

  private static @Nullable GpuCallWarmUp ofThisProcess; // guarded by the class

  private final CudaDevice device;
  private long memory;

  private GpuCallWarmUp(CudaDevice device) {
    super(MIN_ROUNDS, MIN_NANOS, MAX_ROUNDS);
    this.device = device;
  }

  static <T> T during(CommConfig options, Supplier<T> init) {
    GpuCallWarmUp warmUp = options.config().device().map(GpuCallWarmUp::onFirstDevice).orElse(null);
    return warmUp == null ? init.get() : warmUp.during(init);
  }

  private static synchronized GpuCallWarmUp onFirstDevice(CudaDevice device) {
    if (ofThisProcess == null) {
      ofThisProcess = new GpuCallWarmUp(device);
    }
    return ofThisProcess;
  }

  @Override
  protected void run() {
    NcclComm comm = CommHandles.create(new CommConfig(quietConfig().device(device).build(), true));
    try (CudaStream stream = device.newStream();
        Communicator singleRank = Communicator.initAll(1, comm.config.config()).getFirst()) {
      comm.setCommunicator(singleRank);
      memory = NcclInterop.allocate(device, BYTES);
      repeat(
          round -> {
            enqueueRound(comm, memory + round * 1024L, stream.handle());
            stream.synchronize();
          });
    } catch (JcclException | IllegalArgumentException e) {
      // The init hits the same problem and reports it, or else works without the warm-up.
    } finally {
      CommHandles.remove(comm);
      if (memory != 0) {
        NcclMemory.free(memory);
      }
    }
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
