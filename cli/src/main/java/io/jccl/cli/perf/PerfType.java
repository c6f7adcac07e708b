package io.jccl.cli.perf;

import io.jccl.DataType;

/** The element types, by nccl-tests' names and in its order. */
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

  /** What is left of an integer in this type's width, extended as its sign requires. */
  long wrap(long value) {
    int unused = Long.SIZE - Byte.SIZE * bytes();
    return isUnsigned() ? (value << unused) >>> unused : (value << unused) >> unused;
  }

  /** Up to this, a floating-point type holds every whole number. */
  long wholeLimit() {
    return 2L << fractionBits;
  }

  /** The bits of the float nearest to a value in this type's range, with ties to even. */
  long encode(double value) {
    int signBit = Byte.SIZE * bytes() - 1;
    int leastExponent = 2 - (1 << (signBit - fractionBits - 1));
    int exponent = Math.max(Math.getExponent(value), leastExponent);
    long significand = (long) Math.rint(Math.scalb(Math.abs(value), fractionBits - exponent));
    // Added, so that the leading one and any carry from rounding raise the exponent field.
    long magnitude = ((long) (exponent - leastExponent) << fractionBits) + significand;
    return value < 0 ? (1L << signBit) | magnitude : magnitude;
  }

  @Override
  public String toString() {
    return FlagConverters.word(this);
  }
}
