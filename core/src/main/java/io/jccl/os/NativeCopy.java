package io.jccl.os;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Objects;

/** Copies native memory with the C library, within this process or from another, on Linux. */
public final class NativeCopy {
  private static final MemorySegment MEMMOVE = find("memmove");
  private static final MemorySegment PROCESS_VM_READV = find("process_vm_readv");

  /**
   * Calls either function. Both ignore the last two arguments. Passing a segment there keeps it
   * from being freed during the call.
   */
  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG,
                  ADDRESS, ADDRESS));

  private static final int IOVEC_BYTES = 16;

  /** Two {@code struct iovec}s: the local range and the remote range. */
  private final MemorySegment iovecs = Arena.ofAuto().allocate(2 * IOVEC_BYTES, Long.BYTES);

  private static MemorySegment find(String function) {
    return Linker.nativeLinker().defaultLookup().findOrThrow(function);
  }

  /** Copies between native segments. */
  public static void copy(
      MemorySegment from, long fromOffset, MemorySegment to, long toOffset, long bytes) {
    long source = addressOf(from, fromOffset, bytes);
    call(MEMMOVE, addressOf(to, toOffset, bytes), source, bytes, 0, 0, from, to);
  }

  /**
   * Copies from another process, and returns whether all bytes were copied. That fails if this
   * process may not trace the other, if the other has ended, or if the memory is a device's. Only
   * one thread at a time may call this on an instance.
   */
  public boolean read(long pid, long address, MemorySegment to, long into, long bytes) {
    long local = iovecs.address();
    long remote = local + IOVEC_BYTES;
    setIovec(local, addressOf(to, into, bytes), bytes);
    setIovec(remote, address, bytes);
    return call(PROCESS_VM_READV, pid, local, 1, remote, 1, iovecs, to) == bytes;
  }

  private static long addressOf(MemorySegment memory, long offset, long bytes) {
    return memory.address() + Objects.checkFromIndexSize(offset, bytes, memory.byteSize());
  }

  private static void setIovec(long iovec, long address, long bytes) {
    RawMemory.set(iovec, address);
    RawMemory.set(iovec + Long.BYTES, bytes);
  }

  private static long call(
      MemorySegment function,
      long a,
      long b,
      long c,
      long d,
      long e,
      MemorySegment from,
      MemorySegment to) {
    try {
      return (long) CALL.invokeExact(function, a, b, c, d, e, 0L, from, to);
    } catch (RuntimeException thrown) {
      throw thrown; // as any other access to the segments would throw
    } catch (Throwable thrown) {
      throw Errors.internal("a native copy failed", thrown);
    }
  }
}
