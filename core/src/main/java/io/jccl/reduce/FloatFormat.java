package io.jccl.reduce;

import io.jccl.DataType;

/**
 * The bit layout of a floating-point type, for code that handles its values as integers.
 *
 * @param fractionBits how many bits follow the exponent
 * @param infinity the greatest magnitude that is not NaN, which in E4M3 is finite
 * @param nan the canonical NaN, which is the only one that a reduction produces
 */
record FloatFormat(int bits, int fractionBits, long infinity, long nan) {
  static FloatFormat of(DataType type) {
    return switch (type) {
      case FLOAT8_E4M3 -> new FloatFormat(8, 3, 0x7e, 0x7f);
      case FLOAT8_E5M2 -> new FloatFormat(8, 2, 0x7c, 0x7f);
      case FLOAT16 -> new FloatFormat(16, 10, 0x7c00, 0x7e00);
      case BFLOAT16 -> new FloatFormat(16, 7, 0x7f80, 0x7fc0);
      case FLOAT32 -> new FloatFormat(32, 23, 0x7f80_0000, 0x7fc0_0000);
      case FLOAT64 -> new FloatFormat(64, 52, 0x7ffL << 52, 0x7ff8L << 48);
      default -> throw new IllegalArgumentException(type + " is not a floating-point type");
    };
  }

  /** Returns a mask of all bits but the sign. */
  long magnitudeMask() {
    return (1L << (bits - 1)) - 1;
  }
}
