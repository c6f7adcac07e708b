package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;
import static jdk.incubator.vector.VectorOperators.GT;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector kernel template for sums and products of float16; see {@link KernelFactory}.
 *
 * <p>The Vector API cannot use the processor's float16 conversions. C2 does vectorise a plain loop
 * that uses them, if the loop has no branch and its stores cannot alias its loads. So the result
 * goes to a char array, which no operand can be, and its NaNs are made canonical as it is copied to
 * the output.
 */
final class Float16Kernel {
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final VectorSpecies<Short> SHORTS = ShortVector.SPECIES_PREFERRED;
  private static final short INFINITY = (short) FloatFormat.of(DataType.FLOAT16).infinity();
  private static final short NAN = (short) FloatFormat.of(DataType.FLOAT16).nan();
  private static final boolean FIRST = SPEC.first();
  private static final boolean LAST = SPEC.last();
  private static final boolean MULTIPLIES = SPEC.op() == ReduceOpKind.PROD;
  private static final boolean SCALES_A = SPEC.scalesA();
  private static final boolean SCALES_B = SPEC.scalesB();
  private static final float DIVISOR = (float) SPEC.divisor();

  private Float16Kernel() {}

  static void run(
      ReduceInput a, ReduceInput b, MemorySegment out, long outOffset, Scratch scratch, int count) {
    if (count == 0) {
      return;
    }
    MemorySegment xs = A.cast(a.memory);
    MemorySegment ys = B.cast(b.memory);
    MemorySegment results = OUT.cast(out);
    long xOffset = a.offset;
    long yOffset = b.offset;
    float[] sums = scratch.sums;
    char[] halves = scratch.halves;
    float xScalar = (float) a.scalar;
    float yScalar = (float) b.scalar;
    for (int i = 0; i < count; i++) {
      float x =
          FIRST ? Float.float16ToFloat(xs.get(JAVA_SHORT_UNALIGNED, xOffset + 2L * i)) : sums[i];
      float y = Float.float16ToFloat(ys.get(JAVA_SHORT_UNALIGNED, yOffset + 2L * i));
      x = SCALES_A ? x * xScalar : x;
      y = SCALES_B ? y * yScalar : y;
      float result = MULTIPLIES ? x * y : x + y;
      if (LAST) {
        halves[i] = (char) Float.floatToFloat16(DIVISOR == 1 ? result : result / DIVISOR);
      } else {
        sums[i] = result;
      }
    }
    if (LAST) {
      for (int i = 0; i < count; i += SHORTS.length()) {
        ShortVector codes = ShortVector.fromCharArray(SHORTS, halves, i);
        codes
            .blend(NAN, codes.and(Short.MAX_VALUE).compare(GT, INFINITY))
            .intoMemorySegment(results, outOffset + 2L * i, ORDER);
      }
    }
  }
}
