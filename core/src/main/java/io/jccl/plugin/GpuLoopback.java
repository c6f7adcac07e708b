package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import io.jccl.os.RawMemory;
import io.jccl.plugin.PluginComm.CommMemory;
import io.jccl.rdma.GpuDirect.GpuRange;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.SplittableRandom;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Tests GPU memory through a connection from a device to itself. A plug-in may claim support that
 * the machine lacks, and with an IOMMU or ACS in the path, data is misrouted without an error.
 */
final class GpuLoopback {
  private static final Duration LIMIT = Duration.ofSeconds(10);
  private static final int PATTERN_BYTES = 4096;

  private final NetPluginContext context;
  private final NetDevice device;
  private final CleanupStack cleanup;
  private @Nullable PluginComm sender;
  private @Nullable PluginComm receiver;

  private GpuLoopback(NetPluginContext context, NetDevice device, CleanupStack cleanup) {
    this.context = context;
    this.device = device;
    this.cleanup = cleanup;
  }

  /**
   * Sends a pattern from the GPU to the host, and another one back. The caller holds the lock.
   *
   * @throws JcclException unless both arrive
   */
  static void test(NetPluginContext context, NetDevice device, GpuSlab slab, GpuRange range) {
    try (Arena arena = Arena.ofConfined();
        CleanupStack cleanup = new CleanupStack()) {
      GpuLoopback loopback = new GpuLoopback(context, device, cleanup);
      loopback.connect(arena.allocate(NetPluginContext.HANDLE_BYTES, 8), arena);
      int bytes = Math.min(PATTERN_BYTES, device.maxMessageBytes());
      loopback.exchange(slab, range, arena.allocate(bytes));
    }
  }

  private void connect(MemorySegment handle, Arena arena) {
    long listener = context.listen(device, handle);
    cleanup.add(() -> context.closeListener(listener));
    MemorySegment copy = arena.allocate(handle.byteSize(), 8).copyFrom(handle);
    await(
        () -> {
          sender = sender != null ? sender : adopt(context.connect(device, copy), true);
          receiver = receiver != null ? receiver : adopt(context.accept(listener), false);
          return sender != null && receiver != null;
        });
  }

  private @Nullable PluginComm adopt(long comm, boolean sends) {
    return comm == 0 ? null : cleanup.own(new PluginComm(context, comm, sends), PluginComm::close);
  }

  private void exchange(GpuSlab slab, GpuRange range, MemorySegment pattern) {
    PluginComm from = requireNonNull(sender);
    PluginComm to = requireNonNull(receiver);
    int bytes = (int) pattern.byteSize();
    CommMemory target = to.allocate(bytes);
    MemorySegment arrived = RawMemory.ALL_MEMORY.asSlice(target.address(), bytes);
    requireNonNull(range.write()).copy(0, randomize(pattern));
    transfer(from.register(slab), target, bytes);
    check(arrived, pattern, "read from");

    CommMemory source = from.allocate(bytes);
    RawMemory.ALL_MEMORY.asSlice(source.address(), bytes).copyFrom(randomize(pattern));
    transfer(source, to.register(slab), bytes);
    requireNonNull(range.read()).copy(0, arrived);
    check(arrived, pattern, "wrote to");
  }

  private static MemorySegment randomize(MemorySegment memory) {
    byte[] bytes = new byte[(int) memory.byteSize()];
    new SplittableRandom(MonotonicClock.nanoTime()).nextBytes(bytes);
    return memory.copyFrom(MemorySegment.ofArray(bytes));
  }

  private void transfer(CommMemory source, CommMemory target, int bytes) {
    long count = requireNonNull(sender).completed() + 1;
    await(
        () -> {
          boolean isReceived = advance(requireNonNull(receiver), target, bytes, count);
          return advance(requireNonNull(sender), source, bytes, count) && isReceived;
        });
  }

  private static boolean advance(PluginComm comm, CommMemory memory, int bytes, long count) {
    if (comm.posted() < count) {
      comm.post(memory, memory.address(), bytes);
    }
    comm.test();
    return comm.completed() == count;
  }

  private void check(MemorySegment arrived, MemorySegment pattern, String direction) {
    if (arrived.mismatch(pattern) >= 0) {
      throw Errors.system(
          "a pattern that %s %s the GPU did not arrive intact; check PCIe ACS and the IOMMU"
              .formatted(device.name(), direction));
    }
  }

  private void await(BooleanSupplier isDone) {
    if (!Polling.until(isDone, LIMIT.toNanos())) {
      throw Errors.system(device.name() + " has not reached itself in " + LIMIT.toSeconds() + " s");
    }
  }
}
