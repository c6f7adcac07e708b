package io.jccl.reduce;

import static io.jccl.os.Words.EVERYTHING;
import static java.lang.foreign.ValueLayout.JAVA_CHAR_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;

/** Between float32 and bfloat16, at addresses in the library's own memory. */
public final class Compressor {
  private static final int INFINITY = 0x7f800000;
  private static final int NAN = 0x7fc00000;

  private Compressor() {}

  /** Rounds to nearest even. */
  public static void narrow(long from, long to, int count) {
    for (int i = 0; i < count; i++) {
      int bits = EVERYTHING.get(JAVA_INT_UNALIGNED, from + 4L * i);
      int number = (bits & Integer.MAX_VALUE) > INFINITY ? NAN : bits;
      EVERYTHING.set(
          JAVA_CHAR_UNALIGNED, to + 2L * i, (char) ((number + 0x7fff + (number >> 16 & 1)) >> 16));
    }
  }

  public static void widen(long from, long to, int count) {
    for (int i = 0; i < count; i++) {
      EVERYTHING.set(
          JAVA_INT_UNALIGNED,
          to + 4L * i,
          EVERYTHING.get(JAVA_CHAR_UNALIGNED, from + 2L * i) << 16);
    }
  }
}
