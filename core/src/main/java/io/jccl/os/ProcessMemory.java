package io.jccl.os;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Objects;

/** Has Linux copy from another process's memory. One thread at a time uses an instance. */
public final class ProcessMemory {
  /** The seventh argument is spare. A segment that is passed there cannot be freed meanwhile. */
  private static final MethodHandle READ =
      Linker.nativeLinker()
          .downcallHandle(
              Linker.nativeLinker().defaultLookup().findOrThrow("process_vm_readv"),
              FunctionDescriptor.of(
                  JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG,
                  ADDRESS));

  private static final int IOVEC_BYTES = 16;

  /** Two of {@code struct iovec}: this process's, and the other's. */
  private final MemorySegment ranges = Arena.ofAuto().allocate(2 * IOVEC_BYTES, Long.BYTES);

  /**
   * Copies into native memory, and returns whether all of it came. It does not where this process
   * may not trace that one, where that has ended, or where the memory is a device's.
   */
  public boolean read(long pid, long address, MemorySegment to, long into, long bytes) {
    Objects.checkFromIndexSize(into, bytes, to.byteSize());
    long local = ranges.address();
    long remote = local + IOVEC_BYTES;
    describe(local, to.address() + into, bytes);
    describe(remote, address, bytes);
    try {
      return (long) READ.invokeExact(pid, local, 1L, remote, 1L, 0L, to) == bytes;
    } catch (RuntimeException e) {
      throw e; // as from any other access to the segment
    } catch (Throwable t) {
      throw Errors.internal("calling process_vm_readv failed", t);
    }
  }

  private static void describe(long iovec, long address, long bytes) {
    RawMemory.set(iovec, address);
    RawMemory.set(iovec + Long.BYTES, bytes);
  }
}
