package io.jccl.reduce;

import io.jccl.DataType;

/**
 * Converts an 8-bit float to and from float32. This is a record because the JIT treats a record's
 * fields as constants.
 *
 * @param droppedBits how many more fraction bits a float32 has
 * @param minNormal the smallest normal value, as float32 bits
 * @param maxFinite the largest finite value, as float32 bits
 * @param infinity the code that an infinity becomes
 * @param values the value of each code
 */
@SuppressWarnings("ArrayRecordComponent")
record Float8(int droppedBits, int minNormal, int maxFinite, int infinity, float[] values) {
  private static final byte NAN = (byte) FloatFormat.of(DataType.FLOAT8_E4M3).nan(); // E5M2's too
  private static final Float8 E4M3 = create(DataType.FLOAT8_E4M3, 0x1p-6f, 448);
  private static final Float8 E5M2 = create(DataType.FLOAT8_E5M2, 0x1p-14f, 57_344);

  static Float8 of(DataType type) {
    return type == DataType.FLOAT8_E4M3 ? E4M3 : E5M2;
  }

  private static Float8 create(DataType type, float minNormal, float maxFinite) {
    FloatFormat format = FloatFormat.of(type);
    int steps = 1 << format.fractionBits();
    float[] values = new float[256];
    for (int code = 0; code < 128; code++) {
      int binade = Math.max(code / steps - 1, 0);
      float value = Math.scalb(minNormal / steps * (code - binade * steps), binade);
      if (value > maxFinite) {
        value = code > format.infinity() ? Float.NaN : Float.POSITIVE_INFINITY;
      }
      values[code] = value;
      values[code + 128] = -value;
    }
    return new Float8(
        23 - format.fractionBits(),
        Float.floatToRawIntBits(minNormal),
        Float.floatToRawIntBits(maxFinite),
        (int) format.infinity(),
        values);
  }

  float widen(byte code) {
    return values[code & 0xff];
  }

  /**
   * Rounds a value. It adds a power of two so large that the sum's last bit is worth one step of
   * this format at the value's exponent. The sum's low bits then count the steps.
   */
  byte narrow(float value) {
    if (Float.isNaN(value)) {
      return NAN;
    }
    int sign = (Float.floatToRawIntBits(value) >>> 24) & 0x80;
    if (Float.isInfinite(value)) {
      return (byte) (sign | infinity);
    }
    int magnitude = Math.min(Float.floatToRawIntBits(value) & 0x7fff_ffff, maxFinite);
    int exponent = Math.max(magnitude & 0x7f80_0000, minNormal);
    float sum =
        Float.intBitsToFloat(magnitude) + Float.intBitsToFloat(exponent + (droppedBits << 23));
    int steps = Float.floatToRawIntBits(sum) & 0xff;
    return (byte) (sign | (((exponent - minNormal) >> droppedBits) + steps));
  }
}
