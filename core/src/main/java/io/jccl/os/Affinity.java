package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.BitSet;

/** The cores that the calling thread may run on. Threads that it starts inherit them. */
public final class Affinity {
  /** Linux is built for at most 8192 cores. */
  private static final int WORDS = 128;

  private Affinity() {}

  /** Empty where it cannot be told: off Linux, and on a virtual thread, whose carrier changes. */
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

  /** Whether it worked: a container may have none of the cores. Linux only. */
  public static boolean set(BitSet cores) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment mask = arena.allocateFrom(JAVA_LONG, Arrays.copyOf(cores.toLongArray(), WORDS));
      return Libc.SCHED_SETAFFINITY.call(0, mask.byteSize(), mask.address()) == 0;
    }
  }
}
