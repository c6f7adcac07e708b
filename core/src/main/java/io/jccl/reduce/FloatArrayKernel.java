package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_CHAR_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;

/**
 * The {@link ArrayKernel} for floats of up to 32 bits, which it combines in float32. It gets their
 * bits by copying between arrays, because C2 vectorises no loop that reinterprets a float.
 */
final class FloatArrayKernel extends ArrayKernel {
  private static final int INFINITY = 0x7f80_0000;
  private static final int NAN = 0x7fc0_0000;

  private final DataType type;
  private final float[] results = new float[TILE];
  private final float[] operands = new float[TILE];
  private final MemorySegment resultMemory = MemorySegment.ofArray(results);
  private final int[] bits = new int[TILE];
  private final MemorySegment bitMemory = MemorySegment.ofArray(bits);
  private final short[] halves = new short[TILE];
  private final char[] topHalves = new char[TILE];
  private final byte[] bytes = new byte[TILE];

  FloatArrayKernel(DataType type) {
    super(type);
    this.type = type;
  }

  @Override
  void load(MemorySegment from, long offset, boolean isFirst, int count) {
    float[] into = isFirst ? results : operands;
    if (hasFewFloat32s(count)) {
      for (int i = 0; i != count; i++) {
        into[i] = from.get(JAVA_FLOAT_UNALIGNED, offset + (long) i * Float.BYTES);
      }
    } else if (type == DataType.FLOAT32) {
      MemorySegment.copy(from, JAVA_FLOAT_UNALIGNED, offset, into, 0, count);
    } else if (type.byteSize() == Byte.BYTES) {
      MemorySegment.copy(from, JAVA_BYTE, offset, bytes, 0, count);
      widenFloat8(Float8.of(type), bytes, into, count);
    } else if (type == DataType.FLOAT16) {
      MemorySegment.copy(from, JAVA_SHORT_UNALIGNED, offset, halves, 0, count);
      widenFloat16(halves, into, count);
    } else {
      MemorySegment.copy(from, JAVA_CHAR_UNALIGNED, offset, topHalves, 0, count);
      widenBFloat16(topHalves, bits, count);
      MemorySegment.copy(bitMemory, JAVA_FLOAT_UNALIGNED, 0, into, 0, count);
    }
  }

  @Override
  void scale(double scalar, boolean isFirst, int count) {
    float[] values = isFirst ? results : operands;
    float factor = (float) scalar;
    for (int i = 0; i < count; i++) {
      values[i] *= factor;
    }
  }

  @Override
  void combine(ReduceOpKind op, int count) {
    if (KernelSpec.isMinOrMax(op)) {
      select(op == ReduceOpKind.MAX, results, operands, count);
    } else if (op == ReduceOpKind.PROD) {
      multiply(results, operands, count);
    } else {
      add(results, operands, count);
    }
  }

  @Override
  void divide(double divisor, int count) {
    float[] values = results;
    float by = (float) divisor;
    for (int i = 0; i < count; i++) {
      values[i] /= by;
    }
  }

  @Override
  void store(MemorySegment to, long offset, int count) {
    if (hasFewFloat32s(count)) {
      for (int i = 0; i != count; i++) {
        to.set(
            JAVA_INT_UNALIGNED, offset + (long) i * Float.BYTES, Float.floatToIntBits(results[i]));
      }
      return;
    }
    if (type.byteSize() == Byte.BYTES) {
      narrowToFloat8(Float8.of(type), results, bytes, count);
      MemorySegment.copy(bytes, 0, to, JAVA_BYTE, offset, count);
      return;
    }
    MemorySegment.copy(resultMemory, JAVA_INT_UNALIGNED, 0, bits, 0, count);
    makeNansCanonical(bits, count);
    if (type == DataType.FLOAT32) {
      MemorySegment.copy(bits, 0, to, JAVA_INT_UNALIGNED, offset, count);
    } else if (type == DataType.FLOAT16) {
      MemorySegment.copy(bitMemory, JAVA_FLOAT_UNALIGNED, 0, results, 0, count);
      narrowToFloat16(results, halves, count);
      MemorySegment.copy(halves, 0, to, JAVA_SHORT_UNALIGNED, offset, count);
    } else {
      narrowToBFloat16(bits, topHalves, count);
      MemorySegment.copy(topHalves, 0, to, JAVA_CHAR_UNALIGNED, offset, count);
    }
  }

  /** A loss or a flag is the most common small message, and bulk copies take longer to start. */
  private boolean hasFewFloat32s(int count) {
    return count <= 4 && type == DataType.FLOAT32;
  }

  private static void add(float[] xs, float[] ys, int count) {
    for (int i = 0; i < count; i++) {
      xs[i] += ys[i];
    }
  }

  private static void multiply(float[] xs, float[] ys, int count) {
    for (int i = 0; i < count; i++) {
      xs[i] *= ys[i];
    }
  }

  private static void select(boolean isMax, float[] xs, float[] ys, int count) {
    for (int i = 0; i < count; i++) {
      xs[i] = (float) DoubleArrayKernel.select(isMax, xs[i], ys[i]);
    }
  }

  /** Uses a mask in place of a branch, which would keep C2 from vectorising the loop. */
  private static void makeNansCanonical(int[] bits, int count) {
    for (int i = 0; i < count; i++) {
      int ifNan = (INFINITY - (bits[i] & Integer.MAX_VALUE)) >> 31;
      bits[i] = (bits[i] & ~ifNan) | (NAN & ifNan);
    }
  }

  private static void widenFloat16(short[] from, float[] to, int count) {
    for (int i = 0; i < count; i++) {
      to[i] = Float.float16ToFloat(from[i]);
    }
  }

  private static void narrowToFloat16(float[] from, short[] to, int count) {
    for (int i = 0; i < count; i++) {
      to[i] = Float.floatToFloat16(from[i]);
    }
  }

  private static void widenBFloat16(char[] from, int[] to, int count) {
    for (int i = 0; i < count; i++) {
      to[i] = from[i] << 16;
    }
  }

  /** Rounds to nearest even. C2 would not vectorise the two loops as one. */
  private static void narrowToBFloat16(int[] from, char[] to, int count) {
    for (int i = 0; i < count; i++) {
      from[i] = (from[i] + 0x7fff + (from[i] >> 16 & 1)) >> 16;
    }
    for (int i = 0; i < count; i++) {
      to[i] = (char) from[i];
    }
  }

  private static void widenFloat8(Float8 format, byte[] from, float[] to, int count) {
    for (int i = 0; i < count; i++) {
      to[i] = format.widen(from[i]);
    }
  }

  private static void narrowToFloat8(Float8 format, float[] from, byte[] to, int count) {
    for (int i = 0; i < count; i++) {
      to[i] = format.narrow(from[i]);
    }
  }
}
