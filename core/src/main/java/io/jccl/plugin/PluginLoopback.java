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
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Tests a device through a connection to itself. A plug-in may claim support that the machine
 * lacks, and with an IOMMU or ACS in the path, a GPU's data is misrouted without an error.
 */
final class PluginLoopback {
  private static final Duration LIMIT = Duration.ofSeconds(10);
  private static final int PATTERN_BYTES = 4096;

  private final NetPluginContext context;
  private final NetDevice device;
  private final Arena arena;
  private final CleanupStack cleanup;
  private final MemorySegment pattern;
  private @Nullable PluginComm sender;
  private @Nullable PluginComm receiver;

  private PluginLoopback(
      NetPluginContext context, NetDevice device, Arena arena, CleanupStack cleanup) {
    this.context = context;
    this.device = device;
    this.arena = arena;
    this.cleanup = cleanup;
    pattern = arena.allocate(Math.min(PATTERN_BYTES, device.maxMessageBytes()));
  }

  /**
   * Sends a message between as much host memory as a stream registers.
   *
   * @throws JcclException unless it arrives
   */
  static void testHost(NetPluginContext context, NetDevice device) {
    run(context, device, PluginLoopback::exchangeOnHost);
  }

  /**
   * Sends a pattern from the GPU to the host, and another one back. The caller holds the lock.
   *
   * @throws JcclException unless both arrive
   */
  static void testGpu(NetPluginContext context, NetDevice device, GpuSlab slab, GpuRange range) {
    run(context, device, loopback -> loopback.exchangeWithGpu(slab, range));
  }

  private static void run(
      NetPluginContext context, NetDevice device, Consumer<PluginLoopback> test) {
    try (Arena arena = Arena.ofConfined();
        CleanupStack cleanup = new CleanupStack()) {
      PluginLoopback loopback = new PluginLoopback(context, device, arena, cleanup);
      loopback.connect();
      test.accept(loopback);
    }
  }

  private void connect() {
    MemorySegment handle = arena.allocate(NetPluginContext.HANDLE_BYTES, 8);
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

  private void exchangeOnHost() {
    transfer(
        requireNonNull(sender).allocate(StagingSlots.BYTES),
        requireNonNull(receiver).allocate(StagingSlots.BYTES),
        (int) pattern.byteSize());
  }

  private void exchangeWithGpu(GpuSlab slab, GpuRange range) {
    PluginComm from = requireNonNull(sender);
    PluginComm to = requireNonNull(receiver);
    int bytes = (int) pattern.byteSize();
    CommMemory target = to.allocate(bytes);
    MemorySegment arrived = RawMemory.ALL_MEMORY.asSlice(target.address(), bytes);
    requireNonNull(range.write()).copy(0, randomize(pattern));
    transfer(from.register(slab), target, bytes);
    check(arrived, "read from");

    CommMemory source = from.allocate(bytes);
    RawMemory.ALL_MEMORY.asSlice(source.address(), bytes).copyFrom(randomize(pattern));
    transfer(source, to.register(slab), bytes);
    requireNonNull(range.read()).copy(0, arrived);
    check(arrived, "wrote to");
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

  private void check(MemorySegment arrived, String direction) {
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
