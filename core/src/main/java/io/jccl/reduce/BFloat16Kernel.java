package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static jdk.incubator.vector.VectorOperators.LSHL;
import static jdk.incubator.vector.VectorOperators.LSHR;
import static jdk.incubator.vector.VectorOperators.NE;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector {@link Template} for sums and products of bfloat16. A 32-bit lane holds two elements:
 * a shift makes a float32 of the even one and a mask of the odd one, so nothing crosses lanes.
 */
final class BFloat16Kernel {
  private static final Shape SHAPE = Template.shape(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SHAPE.segmentClass(Shape.A);
  private static final Class<? extends MemorySegment> B = SHAPE.segmentClass(Shape.B);
  private static final Class<? extends MemorySegment> OUT = SHAPE.segmentClass(Shape.OUT);
  private static final boolean FIRST = SHAPE.first();
  private static final boolean LAST = SHAPE.last();
  private static final boolean MULTIPLIES = SHAPE.op() == Op.PROD;
  private static final boolean SCALES_A = SHAPE.scalesA();
  private static final boolean SCALES_B = SHAPE.scalesB();
  private static final float DIVISOR = (float) SHAPE.divisor();
  private static final VectorSpecies<Short> SHORTS = ShortVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int ODD_PLANE = Scratch.SUMS / 2;
  private static final int TOP = 0xffff_0000;
  private static final short NAN = (short) Format.of(DataType.BFLOAT16).nan();

  private BFloat16Kernel() {}

  static void run(Source a, Source b, MemorySegment out, long outAt, Scratch scratch, int count) {
    MemorySegment xs = A.cast(a.memory);
    MemorySegment ys = B.cast(b.memory);
    MemorySegment results = OUT.cast(out);
    long xAt = a.offset;
    long yAt = b.offset;
    float[] sums = scratch.sums;
    float xScalar = (float) a.scalar;
    float yScalar = (float) b.scalar;
    for (long at = 0; at < 2L * count; at += Vectors.BYTES) {
      int index = (int) (at >> 2);
      FloatVector even;
      FloatVector odd;
      if (FIRST) {
        IntVector x =
            ShortVector.fromMemorySegment(SHORTS, xs, xAt + at, ORDER).reinterpretAsInts();
        even = x.lanewise(LSHL, 16).reinterpretAsFloats();
        odd = x.and(TOP).reinterpretAsFloats();
      } else {
        even = FloatVector.fromArray(FLOATS, sums, index);
        odd = FloatVector.fromArray(FLOATS, sums, ODD_PLANE + index);
      }
      IntVector y = ShortVector.fromMemorySegment(SHORTS, ys, yAt + at, ORDER).reinterpretAsInts();
      even = fold(even, xScalar, y.lanewise(LSHL, 16).reinterpretAsFloats(), yScalar);
      odd = fold(odd, xScalar, y.and(TOP).reinterpretAsFloats(), yScalar);
      if (LAST) {
        round(even)
            .lanewise(LSHR, 16)
            .or(round(odd).and(TOP))
            .reinterpretAsShorts()
            .intoMemorySegment(results, outAt + at, ORDER);
      } else {
        even.intoArray(sums, index);
        odd.intoArray(sums, ODD_PLANE + index);
      }
    }
  }

  private static FloatVector fold(FloatVector x, float xScalar, FloatVector y, float yScalar) {
    FloatVector result =
        MULTIPLIES ? x.mul(y) : (SCALES_A ? x.mul(xScalar) : x).add(SCALES_B ? y.mul(yScalar) : y);
    return DIVISOR == 1 ? result : result.div(DIVISOR);
  }

  private static IntVector round(FloatVector value) {
    IntVector bits = value.blend(Float.NaN, value.compare(NE, value)).reinterpretAsInts();
    return bits.add(0x7fff).add(bits.lanewise(LSHR, 16).and(1));
  }
}
