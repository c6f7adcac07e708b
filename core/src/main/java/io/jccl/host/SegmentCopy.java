package io.jccl.host;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import java.lang.foreign.MemorySegment;

/** Copies between memory segments that do not overlap. */
public final class SegmentCopy {
  /** The most that one poll copies, so that other operations get their turn. */
  public static final long MAX_BYTES_PER_POLL = 8 << 20;

  private SegmentCopy() {}

  /** Copies {@code bytes}. If that is 0, it does not even check the segments. */
  public static void copy(
      MemorySegment from, long fromOffset, MemorySegment to, long toOffset, long bytes) {
    // A single number is the most common small message, and a bulk copy takes 30 ns to start.
    if (bytes == Long.BYTES) {
      to.set(JAVA_LONG_UNALIGNED, toOffset, from.get(JAVA_LONG_UNALIGNED, fromOffset));
    } else if (bytes == Integer.BYTES) {
      to.set(JAVA_INT_UNALIGNED, toOffset, from.get(JAVA_INT_UNALIGNED, fromOffset));
    } else if (bytes > 0) {
      MemorySegment.copy(from, fromOffset, to, toOffset, bytes);
    }
  }
}
