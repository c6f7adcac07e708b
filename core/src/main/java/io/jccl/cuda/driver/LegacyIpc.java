package io.jccl.cuda.driver;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.os.Errors;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.PeriodicThread;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Shares memory from {@code cudaMalloc} between processes, by CUDA's IPC handles. */
public final class LegacyIpc {
  private static final int HANDLE_WORDS = 8;

  private static final int LAZY_ENABLE_PEER_ACCESS = 1;
  private static final MemoryLayout HANDLE =
      MemoryLayout.structLayout(MemoryLayout.sequenceLayout(HANDLE_WORDS, JAVA_LONG));

  /** Holds a downcall of its own, which is slow to link, because the function takes a struct. */
  private static final class OpenCall {
    static final MethodHandle CALL =
        Linker.nativeLinker()
            .downcallHandle(FunctionDescriptor.of(JAVA_INT, JAVA_LONG, HANDLE, JAVA_INT));
  }

  /** How long unused mappings may wait to be closed, before no more are opened. */
  private static final long MAX_BACKLOG_NANOS = 2_000_000_000;

  private record UnusedMapping(GpuContext device, long address, long sinceNanos) {}

  private static final Queue<UnusedMapping> UNUSED = new ConcurrentLinkedQueue<>();

  private LegacyIpc() {}

  /** Does the slow part of a first {@link #open} that needs no GPU. */
  public static void link() {
    MethodHandle _ = OpenCall.CALL;
  }

  /**
   * Closes the mappings that are no longer used, if that is safe now. Closing one waits for every
   * kernel, and meanwhile blocks launches, for which a kernel of jccl might be waiting.
   */
  static void closeUnused() {
    if (!UNUSED.isEmpty() && !PeriodicThread.isCurrentThread()) {
      LaunchBarrier.runIfNoKernel(
          () -> {
            for (UnusedMapping each = UNUSED.poll(); each != null; each = UNUSED.poll()) {
              each.device.invoke(CudaDriver.cuIpcCloseMemHandle, each.address);
            }
          });
    }
  }

  /** Returns the handle of the allocation that starts at an address. */
  public static List<Long> export(GpuContext device, long start) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment handle = arena.allocate(HANDLE);
      device.call(CudaDriver.cuIpcGetMemHandle, handle.address(), start);
      // A stream would delay the first export, since the JVM would have to link its lambdas.
      List<Long> words = new ArrayList<>();
      for (int i = 0; i < HANDLE_WORDS; i++) {
        words.add(handle.getAtIndex(JAVA_LONG, i));
      }
      return words;
    }
  }

  /**
   * Maps another process's allocation. It stays allocated until the result is closed, and {@link
   * #closeUnused} has found the GPU idle.
   */
  public static DeviceRegion open(GpuContext device, List<Long> handle, long bytes) {
    UnusedMapping oldest = UNUSED.peek();
    if (oldest != null && MonotonicClock.nanoTime() - oldest.sinceNanos > MAX_BACKLOG_NANOS) {
      throw Errors.cuda("the GPU is never idle, so memory that peers have freed is still mapped");
    }
    long address =
        CudaDriver.output(
            out -> CudaDriver.cuIpcOpenMemHandle_v2.check(device.invoke(() -> open(out, handle))));
    return new DeviceRegion(
        address,
        bytes,
        () -> {
          UNUSED.add(new UnusedMapping(device, address, MonotonicClock.nanoTime()));
          closeUnused();
        });
  }

  private static int open(long out, List<Long> handle) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment byValue = arena.allocate(HANDLE);
      for (int i = 0; i < HANDLE_WORDS; i++) {
        byValue.setAtIndex(JAVA_LONG, i, handle.get(i));
      }
      return (int)
          OpenCall.CALL.invokeExact(
              CudaDriver.cuIpcOpenMemHandle_v2.address(), out, byValue, LAZY_ENABLE_PEER_ACCESS);
    } catch (Throwable t) {
      throw Errors.internal("a call into CUDA threw " + t, t);
    }
  }
}
