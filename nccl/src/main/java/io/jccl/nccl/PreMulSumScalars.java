package io.jccl.nccl;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.DataType;
import java.lang.foreign.MemorySegment;

/**
 * Converts the scalar of a pre-multiplied sum from the element type, as C has it, to the double
 * that the Java API takes.
 */
final class PreMulSumScalars {
  private PreMulSumScalars() {}

  static double read(long address, DataType type) {
    MemorySegment word = MemorySegment.ofArray(new long[1]); // little-endian, as CUDA's hosts are
    word.copyFrom(Pointers.bytes(address, "scalar", type.byteSize()));
    long bits = word.get(JAVA_LONG, 0);
    double value =
        switch (type) {
          case INT8, UINT8, INT32, UINT32, INT64, UINT64 -> integerValue(bits);
          case FLOAT8_E4M3 -> decodeE4m3((int) bits);
          case FLOAT8_E5M2 -> Float.float16ToFloat((short) (bits << 8));
          case FLOAT16 -> Float.float16ToFloat((short) bits);
          case BFLOAT16 -> Float.intBitsToFloat((int) bits << 16);
          case FLOAT32 -> Float.intBitsToFloat((int) bits);
          case FLOAT64 -> Double.longBitsToDouble(bits);
        };
    return Double.isNaN(value) ? Double.NaN : value; // other NaNs can encode a GPU address
  }

  /** Integer products wrap around, so it does not matter whether the bits are signed. */
  private static double integerValue(long bits) {
    if (bits < -(1L << 53) || bits > 1L << 53) {
      throw new IllegalArgumentException(
          "scalar is %d; expected at most 2^53 either way, or a scalar in GPU memory"
              .formatted(bits));
    }
    return (double) bits;
  }

  /**
   * Read as a float16, the same exponent and fraction bits give a value that is 256 times smaller.
   */
  private static float decodeE4m3(int bits) {
    int magnitude = bits & 0x7f;
    return magnitude == 0x7f
        ? Float.NaN
        : 256 * Float.float16ToFloat((short) (((bits & 0x80) << 8) | (magnitude << 7)));
  }
}
