package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;

/**
 * Accesses aligned words at raw addresses. Through one constant segment, an access compiles to a
 * single instruction, whatever kinds of segment the program has used elsewhere.
 *
 * <p>Nothing guards these addresses: they must lie in the library's own memory, which a rank only
 * frees after its threads have stopped.
 */
public final class RawMemory {
  /** A segment that spans all native memory, so that an offset in it is an address. */
  public static final MemorySegment ALL_MEMORY = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  private static final VarHandle LONG = JAVA_LONG.varHandle();
  private static final VarHandle INT = JAVA_INT.varHandle();

  private RawMemory() {}

  public static long get(long address) {
    return (long) LONG.get(ALL_MEMORY, address);
  }

  public static void set(long address, long value) {
    LONG.set(ALL_MEMORY, address, value);
  }

  public static long getAcquire(long address) {
    return (long) LONG.getAcquire(ALL_MEMORY, address);
  }

  public static void setRelease(long address, long value) {
    LONG.setRelease(ALL_MEMORY, address, value);
  }

  public static int getIntVolatile(long address) {
    return (int) INT.getVolatile(ALL_MEMORY, address);
  }

  public static void setIntVolatile(long address, int value) {
    INT.setVolatile(ALL_MEMORY, address, value);
  }
}
