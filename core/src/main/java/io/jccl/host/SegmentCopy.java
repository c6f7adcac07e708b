package io.jccl.host;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.jccl.os.HostInfo;
import io.jccl.os.NativeCopy;
import java.lang.foreign.MemorySegment;

/** Copies between memory segments that do not overlap. */
public final class SegmentCopy {
  /** The most that one poll copies, so that other operations get their turn. */
  public static final long MAX_BYTES_PER_POLL = 8 << 20;

  /**
   * Copies of these sizes go to the C library. It uses the processor's string instruction, which
   * writes whole cache lines without first fetching them from memory or from another core.
   */
  private static final long MIN_NATIVE_BYTES = 8 << 10;

  /** From this size on, the JVM's own copy bypasses the cache. */
  private static final long MAX_NATIVE_BYTES = 2560 << 10;

  private SegmentCopy() {}

  /** Copies {@code bytes}. If that is 0, it does not even check the segments. */
  public static void copy(
      MemorySegment from, long fromOffset, MemorySegment to, long toOffset, long bytes) {
    // A single number is the most common small message, and a bulk copy takes 30 ns to start.
    if (bytes == Long.BYTES) {
      to.set(JAVA_LONG_UNALIGNED, toOffset, from.get(JAVA_LONG_UNALIGNED, fromOffset));
    } else if (bytes == Integer.BYTES) {
      to.set(JAVA_INT_UNALIGNED, toOffset, from.get(JAVA_INT_UNALIGNED, fromOffset));
    } else if (bytes >= MIN_NATIVE_BYTES && bytes < MAX_NATIVE_BYTES && suitsLibc(from, to)) {
      NativeCopy.copy(from, fromOffset, to, toOffset, bytes);
    } else if (bytes > 0) {
      MemorySegment.copy(from, fromOffset, to, toOffset, bytes);
    }
  }

  /** A mapped file may be truncated, which only the JVM's own copy turns into an exception. */
  private static boolean suitsLibc(MemorySegment from, MemorySegment to) {
    return HostInfo.IS_LINUX
        && from.isNative()
        && to.isNative()
        && !from.isMapped()
        && !to.isMapped()
        && !to.isReadOnly();
  }
}
