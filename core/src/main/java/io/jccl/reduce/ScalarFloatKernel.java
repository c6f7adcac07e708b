package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;

/** The scalar {@link Template} for sums and products of floats. */
final class ScalarFloatKernel {
  private static final Shape SHAPE = Template.shape(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SHAPE.segmentClass(Shape.A);
  private static final Class<? extends MemorySegment> B = SHAPE.segmentClass(Shape.B);
  private static final Class<? extends MemorySegment> OUT = SHAPE.segmentClass(Shape.OUT);
  private static final DataType TYPE = SHAPE.type();
  private static final int SIZE = TYPE.byteSize();
  private static final Float8 FLOAT8 = Float8.of(TYPE);
  private static final boolean MULTIPLIES = SHAPE.op() == Op.PROD;
  private static final boolean SCALES_B = SHAPE.op() == Op.PRE_MUL_SUM;
  private static final boolean SCALES_A = SCALES_B && SHAPE.first();
  private static final boolean READS_SUMS = SIZE < Float.BYTES && !SHAPE.first();
  private static final boolean WRITES_SUMS = SIZE < Float.BYTES && !SHAPE.last();
  private static final int PLANES = TYPE == DataType.FLOAT16 ? 1 : Math.max(Float.BYTES / SIZE, 1);
  private static final double DIVISOR = SHAPE.divisor();

  private ScalarFloatKernel() {}

  static void run(
      Source a, Source b, MemorySegment out, long outAt, float[] sums, int from, int to) {
    MemorySegment xs = A.cast(a.memory);
    MemorySegment ys = B.cast(b.memory);
    MemorySegment results = OUT.cast(out);
    long xAt = a.offset;
    long yAt = b.offset;
    double xScalar = a.scalar;
    double yScalar = b.scalar;
    for (int i = from; i < to; i++) {
      long at = (long) i * SIZE;
      if (SIZE == Double.BYTES) {
        double x = xs.get(JAVA_DOUBLE_UNALIGNED, xAt + at);
        double y = ys.get(JAVA_DOUBLE_UNALIGNED, yAt + at);
        results.set(JAVA_DOUBLE_UNALIGNED, outAt + at, fold(x, xScalar, y, yScalar));
        continue;
      }
      float x = READS_SUMS ? sums[sumIndex(i)] : load(xs, xAt + at);
      float result = fold(x, (float) xScalar, load(ys, yAt + at), (float) yScalar);
      if (WRITES_SUMS) {
        sums[sumIndex(i)] = result;
      } else {
        store(results, outAt + at, result);
      }
    }
  }

  private static double fold(double x, double xScalar, double y, double yScalar) {
    double result =
        MULTIPLIES ? x * y : (SCALES_A ? x * xScalar : x) + (SCALES_B ? y * yScalar : y);
    return Double.isNaN(result) ? Double.NaN : DIVISOR == 1 ? result : result / DIVISOR;
  }

  private static float fold(float x, float xScalar, float y, float yScalar) {
    float result = MULTIPLIES ? x * y : (SCALES_A ? x * xScalar : x) + (SCALES_B ? y * yScalar : y);
    return Float.isNaN(result) ? Float.NaN : DIVISOR == 1 ? result : result / (float) DIVISOR;
  }

  /** Where the vector kernels keep an element's sum: they may serve the next pass, or the last. */
  private static int sumIndex(int i) {
    return i % PLANES * (Reducer.TILE / PLANES) + i / PLANES;
  }

  private static float load(MemorySegment memory, long at) {
    if (SIZE == Float.BYTES) {
      return memory.get(JAVA_FLOAT_UNALIGNED, at);
    } else if (SIZE == Byte.BYTES) {
      return FLOAT8.widen(memory.get(JAVA_BYTE, at));
    }
    short bits = memory.get(JAVA_SHORT_UNALIGNED, at);
    return TYPE == DataType.FLOAT16 ? Float.float16ToFloat(bits) : Float.intBitsToFloat(bits << 16);
  }

  private static void store(MemorySegment memory, long at, float value) {
    if (SIZE == Float.BYTES) {
      memory.set(JAVA_FLOAT_UNALIGNED, at, value);
    } else if (SIZE == Byte.BYTES) {
      memory.set(JAVA_BYTE, at, FLOAT8.narrow(value));
    } else if (TYPE == DataType.FLOAT16) {
      memory.set(JAVA_SHORT_UNALIGNED, at, Float.floatToFloat16(value));
    } else {
      int bits = Float.floatToRawIntBits(value);
      memory.set(JAVA_SHORT_UNALIGNED, at, (short) ((bits + 0x7fff + ((bits >> 16) & 1)) >> 16));
    }
  }
}
