package io.jccl.os;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Objects;

/**
 * Copies from another process's memory with {@code process_vm_readv}. Only one thread at a time may
 * use an instance.
 */
public final class ProcessMemory {
  /**
   * The function ignores the seventh argument. Passing a segment there keeps it from being freed
   * during the call.
   */
  private static final MethodHandle READ =
      Linker.nativeLinker()
          .downcallHandle(
              Linker.nativeLinker().defaultLookup().findOrThrow("process_vm_readv"),
              FunctionDescriptor.of(
                  JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG,
                  ADDRESS));

  private static final int IOVEC_BYTES = 16;

  /** Two {@code struct iovec}s: the local range and the remote range. */
  private final MemorySegment iovecs = Arena.ofAuto().allocate(2 * IOVEC_BYTES, Long.BYTES);

  /**
   * Copies into native memory, and returns whether all bytes were copied. That fails if this
   * process may not trace the other, if the other has ended, or if the memory is a device's.
   */
  public boolean read(long pid, long address, MemorySegment to, long into, long bytes) {
    Objects.checkFromIndexSize(into, bytes, to.byteSize());
    long local = iovecs.address();
    long remote = local + IOVEC_BYTES;
    setIovec(local, to.address() + into, bytes);
    setIovec(remote, address, bytes);
    try {
      return (long) READ.invokeExact(pid, local, 1L, remote, 1L, 0L, to) == bytes;
    } catch (RuntimeException e) {
      throw e; // as any other access to the segment would throw
    } catch (Throwable t) {
      throw Errors.internal("calling process_vm_readv failed", t);
    }
  }

  private static void setIovec(long iovec, long address, long bytes) {
    RawMemory.set(iovec, address);
    RawMemory.set(iovec + Long.BYTES, bytes);
  }
}
