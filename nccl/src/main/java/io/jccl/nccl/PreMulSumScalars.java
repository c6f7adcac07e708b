package io.jccl.nccl;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.DataType;
import java.lang.foreign.MemorySegment;

/** The factor of a pre-multiplied sum: C has it in the elements' type, and the API as a double. */
final class PreMulSumScalars {
  private PreMulSumScalars() {}

  static double read(long address, DataType type) {
    MemorySegment word = MemorySegment.ofArray(new long[1]); // little-endian, as CUDA's hosts are
    word.copyFrom(Pointers.bytes(address, "scalar", type.byteSize()));
    long bits = word.get(JAVA_LONG, 0);
    double value =
        switch (type) {
          case INT8, UINT8, INT32, UINT32, INT64, UINT64 -> whole(bits);
          case FLOAT8_E4M3 -> e4m3((int) bits);
          case FLOAT8_E5M2 -> Float.float16ToFloat((short) (bits << 8));
          case FLOAT16 -> Float.float16ToFloat((short) bits);
          case BFLOAT16 -> Float.intBitsToFloat((int) bits << 16);
          case FLOAT32 -> Float.intBitsToFloat((int) bits);
          case FLOAT64 -> Double.longBitsToDouble(bits);
        };
    return Double.isNaN(value) ? Double.NaN : value; // another NaN could be taken for an address
  }

  /** Products wrap around, so it does not matter whether the bits have a sign. */
  private static double whole(long bits) {
    if (bits < -(1L << 53) || bits > 1L << 53) {
      throw new IllegalArgumentException(
          "scalar is %d; expected at most 2^53 either way, or a scalar in GPU memory"
              .formatted(bits));
    }
    return (double) bits;
  }

  /** As a float16, the same exponent and fraction are worth 256 times less. */
  private static float e4m3(int bits) {
    int magnitude = bits & 0x7f;
    return magnitude == 0x7f
        ? Float.NaN
        : 256 * Float.float16ToFloat((short) (((bits & 0x80) << 8) | (magnitude << 7)));
  }
}
