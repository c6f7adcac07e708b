package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_CHAR_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;

import java.lang.foreign.MemorySegment;

/**
 * Converts between float32 and bfloat16. It copies through small arrays, because C2 vectorises
 * plain loops over those.
 */
public final class BFloat16Codec {
  private static final int TILE = 2048;
  private static final int INFINITY = 0x7f800000;
  private static final int NAN = 0x7fc0;

  private final int[] wide = new int[TILE];
  private final char[] narrow = new char[TILE];

  /** Rounds the first {@code count} floats to bfloat16, to nearest even. */
  public void narrow(MemorySegment floats, MemorySegment halves, long count) {
    for (long done = 0; done < count; done += TILE) {
      int length = (int) Math.min(TILE, count - done);
      MemorySegment.copy(floats, JAVA_INT_UNALIGNED, done * Float.BYTES, wide, 0, length);
      round(wide, narrow);
      MemorySegment.copy(narrow, 0, halves, JAVA_CHAR_UNALIGNED, done * Character.BYTES, length);
    }
  }

  /** Widens {@code count} elements to float32, starting at index {@code first} in both segments. */
  public void widen(MemorySegment halves, MemorySegment floats, long first, long count) {
    for (long at = first; at < first + count; at += TILE) {
      int length = (int) Math.min(TILE, first + count - at);
      MemorySegment.copy(halves, JAVA_CHAR_UNALIGNED, at * Character.BYTES, narrow, 0, length);
      extend(narrow, wide);
      MemorySegment.copy(wide, 0, floats, JAVA_INT_UNALIGNED, at * Float.BYTES, length);
    }
  }

  private static void round(int[] from, char[] to) {
    for (int i = 0; i < TILE; i++) {
      int bits = from[i];
      int ifNan = (INFINITY - (bits & Integer.MAX_VALUE)) >> 31;
      int rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
      from[i] = (rounded & ~ifNan) | (NAN & ifNan);
    }
    for (int i = 0; i < TILE; i++) {
      to[i] = (char) from[i];
    }
  }

  private static void extend(char[] from, int[] to) {
    for (int i = 0; i < TILE; i++) {
      to[i] = from[i] << 16;
    }
  }
}
