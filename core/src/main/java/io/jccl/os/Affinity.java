package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.BitSet;

/** Gets and sets the calling thread's CPU affinity, which the threads that it starts inherit. */
public final class Affinity {
  /** The mask's length in words. Linux can be built for at most 8192 cores. */
  private static final int WORDS = 128;

  private Affinity() {}

  /**
   * Returns the allowed cores. The set is empty off Linux, and on a virtual thread, whose carrier
   * changes.
   */
  public static BitSet get() {
    if (!HostInfo.IS_LINUX || Thread.currentThread().isVirtual()) {
      return new BitSet();
    }
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment mask = arena.allocate(JAVA_LONG, WORDS);
      Libc.SCHED_GETAFFINITY.call(0, mask.byteSize(), mask.address());
      return BitSet.valueOf(mask.toArray(JAVA_LONG));
    }
  }

  /**
   * Sets the allowed cores, on Linux only. Returns false on failure, as in a container that has
   * none of them.
   */
  public static boolean set(BitSet cores) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment mask = arena.allocateFrom(JAVA_LONG, Arrays.copyOf(cores.toLongArray(), WORDS));
      return Libc.SCHED_SETAFFINITY.call(0, mask.byteSize(), mask.address()) == 0;
    }
  }
}
