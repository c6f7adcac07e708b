package io.jccl.cli.perf;

import io.jccl.DataType;

/** The element types, with the names and in the order of nccl-tests. */
enum PerfType {
  INT8(DataType.INT8, 0),
  UINT8(DataType.UINT8, 0),
  INT32(DataType.INT32, 0),
  UINT32(DataType.UINT32, 0),
  INT64(DataType.INT64, 0),
  UINT64(DataType.UINT64, 0),
  HALF(DataType.FLOAT16, 10),
  FLOAT(DataType.FLOAT32, 23),
  DOUBLE(DataType.FLOAT64, 52),
  BFLOAT16(DataType.BFLOAT16, 7),
  F8E4M3(DataType.FLOAT8_E4M3, 3),
  F8E5M2(DataType.FLOAT8_E5M2, 2);

  final DataType dataType;
  private final int fractionBits;

  PerfType(DataType dataType, int fractionBits) {
    this.dataType = dataType;
    this.fractionBits = fractionBits;
  }

  int bytes() {
    return dataType.byteSize();
  }

  boolean isUnsigned() {
    return this == UINT8 || this == UINT32 || this == UINT64;
  }

  /** Truncates an integer to this type's width, and then sign-extends or zero-extends it. */
  long wrap(long value) {
    int unused = Long.SIZE - Byte.SIZE * bytes();
    return isUnsigned() ? (value << unused) >>> unused : (value << unused) >> unused;
  }

  /** Returns the limit up to which this floating-point type represents every integer exactly. */
  long exactIntegerLimit() {
    return 2L << fractionBits;
  }

  /**
   * Returns the bits of the nearest value of this floating-point type, with ties to even. The value
   * must be in the type's range.
   */
  long encode(double value) {
    int signBit = Byte.SIZE * bytes() - 1;
    int minExponent = 2 - (1 << (signBit - fractionBits - 1));
    int exponent = Math.max(Math.getExponent(value), minExponent);
    long significand = (long) Math.rint(Math.scalb(Math.abs(value), fractionBits - exponent));
    // The significand is added rather than ORed in, so that its leading one and any carry from
    // rounding increment the exponent field.
    long magnitude = ((long) (exponent - minExponent) << fractionBits) + significand;
    return value < 0 ? (1L << signBit) | magnitude : magnitude;
  }

  @Override
  public String toString() {
    return FlagConverters.lowerCaseName(this);
  }
}
