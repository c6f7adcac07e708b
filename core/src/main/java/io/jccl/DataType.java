package io.jccl;

/** The type of a buffer's elements, which are stored in the machine's byte order. */
public enum DataType {
  /** Signed 8-bit integer. */
  INT8(1),
  /** Unsigned 8-bit integer. */
  UINT8(1),
  /** Signed 32-bit integer. */
  INT32(4),
  /** Unsigned 32-bit integer. */
  UINT32(4),
  /** Signed 64-bit integer. */
  INT64(8),
  /** Unsigned 64-bit integer. */
  UINT64(8),
  /** IEEE 754 half precision, as {@link Float#floatToFloat16} produces it. */
  FLOAT16(2),
  /** IEEE 754 single precision. */
  FLOAT32(4),
  /** IEEE 754 double precision. */
  FLOAT64(8),
  /** The bfloat16 format, which is the upper 16 bits of a {@link #FLOAT32}. */
  BFLOAT16(2),
  /** 8-bit float with 4 exponent bits. Its largest value is 448, and it has NaN but no infinity. */
  FLOAT8_E4M3(1),
  /**
   * 8-bit float with 5 exponent bits. Its largest finite value is 57,344, and it has NaN and
   * infinities.
   */
  FLOAT8_E5M2(1);

  private final int byteSize;

  DataType(int byteSize) {
    this.byteSize = byteSize;
  }

  /** {@return the size of one element in bytes} */
  public int byteSize() {
    return byteSize;
  }

  /** {@return whether this is a floating-point type rather than an integer} */
  public boolean isFloatingPoint() {
    return compareTo(FLOAT16) >= 0;
  }
}
