package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static jdk.incubator.vector.VectorOperators.GT;
import static jdk.incubator.vector.VectorOperators.LSHL;
import static jdk.incubator.vector.VectorOperators.LSHR;

import io.jccl.DataType;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector kernel template for sums and products of bfloat16; see {@link KernelFactory}. A 32-bit
 * lane holds two elements. A shift turns the even one into a float32 and a mask the odd one, so no
 * data crosses lanes.
 */
final class BFloat16Kernel {
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final boolean FIRST = SPEC.first();
  private static final boolean LAST = SPEC.last();
  private static final VectorOperators.Binary OPERATOR = Vectors.operator(SPEC);
  private static final boolean SCALES_A = SPEC.scalesA();
  private static final boolean SCALES_B = SPEC.scalesB();
  private static final float DIVISOR = (float) SPEC.divisor();
  private static final VectorSpecies<Short> SHORTS = ShortVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int ODD_PLANE = Scratch.SUMS / 2;
  private static final short INFINITY = (short) FloatFormat.of(DataType.BFLOAT16).infinity();
  private static final short NAN = (short) FloatFormat.of(DataType.BFLOAT16).nan();
  private static final int TOP = 0xffff_0000;

  private BFloat16Kernel() {}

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
    float xScalar = (float) a.scalar;
    float yScalar = (float) b.scalar;
    for (long at = 0; at < 2L * count; at += Vectors.BYTES) {
      int index = (int) (at >> 2);
      FloatVector even;
      FloatVector odd;
      if (FIRST) {
        IntVector x =
            ShortVector.fromMemorySegment(SHORTS, xs, xOffset + at, ORDER).reinterpretAsInts();
        even = x.lanewise(LSHL, 16).reinterpretAsFloats();
        odd = x.and(TOP).reinterpretAsFloats();
        even = SCALES_A ? even.mul(xScalar) : even;
        odd = SCALES_A ? odd.mul(xScalar) : odd;
      } else {
        even = FloatVector.fromArray(FLOATS, sums, index);
        odd = FloatVector.fromArray(FLOATS, sums, ODD_PLANE + index);
      }
      IntVector y =
          ShortVector.fromMemorySegment(SHORTS, ys, yOffset + at, ORDER).reinterpretAsInts();
      FloatVector yEven = y.lanewise(LSHL, 16).reinterpretAsFloats();
      FloatVector yOdd = y.and(TOP).reinterpretAsFloats();
      even = even.lanewise(OPERATOR, SCALES_B ? yEven.mul(yScalar) : yEven);
      odd = odd.lanewise(OPERATOR, SCALES_B ? yOdd.mul(yScalar) : yOdd);
      if (!LAST) {
        even.intoArray(sums, index);
        odd.intoArray(sums, ODD_PLANE + index);
        continue;
      }
      even = DIVISOR == 1 ? even : even.div(DIVISOR);
      odd = DIVISOR == 1 ? odd : odd.div(DIVISOR);
      // Round to nearest even. A NaN stays a NaN, because none here has a bit set in its lower
      // half.
      IntVector low = even.reinterpretAsInts();
      IntVector high = odd.reinterpretAsInts();
      low = low.add(0x7fff).add(low.lanewise(LSHR, 16).and(1)).lanewise(LSHR, 16);
      high = high.add(0x7fff).add(high.lanewise(LSHR, 16).and(1)).and(TOP);
      ShortVector codes = low.or(high).reinterpretAsShorts();
      codes
          .blend(NAN, codes.and(Short.MAX_VALUE).compare(GT, INFINITY))
          .intoMemorySegment(results, outOffset + at, ORDER);
    }
  }
}
