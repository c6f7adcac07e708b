package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static jdk.incubator.vector.VectorOperators.GT;
import static jdk.incubator.vector.VectorOperators.LSHL;
import static jdk.incubator.vector.VectorOperators.LSHR;

import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector kernel template for sums and products of 8-bit floats; see {@link KernelFactory}. A
 * 32-bit lane holds four elements, which are widened one after the other, so no data crosses lanes.
 */
final class Float8Kernel {
  private static final KernelSpec SHAPE = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SHAPE.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SHAPE.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SHAPE.segmentClass(KernelSpec.OUT);
  private static final boolean FIRST = SHAPE.first();
  private static final boolean LAST = SHAPE.last();
  private static final boolean MULTIPLIES = SHAPE.op() == ReduceOpKind.PROD;
  private static final boolean SCALES_A = SHAPE.scalesA();
  private static final boolean SCALES_B = SHAPE.scalesB();
  private static final float DIVISOR = (float) SHAPE.divisor();
  private static final VectorSpecies<Number> BYTES = Vectors.integers(1);
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int DROPPED = Float8.of(SHAPE.type()).dropped();
  private static final int LEAST_NORMAL = Float8.of(SHAPE.type()).leastNormal();
  private static final int GREATEST = Float8.of(SHAPE.type()).greatest();
  private static final int INFINITY = Float8.of(SHAPE.type()).infinity();
  private static final int NAN = (int) FloatFormat.of(SHAPE.type()).nan();
  private static final int PLANES = 4;
  private static final int SIGN = 0x8000_0000;
  private static final int EXPONENT = 0x7f80_0000;

  private Float8Kernel() {}

  static void run(
      ReduceInput a, ReduceInput b, MemorySegment out, long outAt, Scratch scratch, int count) {
    if (count == 0) {
      return;
    }
    MemorySegment xs = A.cast(a.memory);
    MemorySegment ys = B.cast(b.memory);
    MemorySegment results = OUT.cast(out);
    long xAt = a.offset;
    long yAt = b.offset;
    float[] sums = scratch.sums;
    float xScalar = (float) a.scalar;
    float yScalar = (float) b.scalar;
    for (long at = 0; at != count; at += Vectors.BYTES) {
      IntVector codes = IntVector.zero(IntVector.SPECIES_PREFERRED);
      IntVector xCodes =
          FIRST ? BYTES.fromMemorySegment(xs, xAt + at, ORDER).reinterpretAsInts() : codes;
      IntVector yCodes = BYTES.fromMemorySegment(ys, yAt + at, ORDER).reinterpretAsInts();
      for (int plane = 0; plane < PLANES; plane++) {
        int shift = plane * Byte.SIZE;
        int index = plane * (Scratch.SUMS / PLANES) + (int) (at >> 2);
        FloatVector x =
            FIRST
                ? widen(xCodes.lanewise(LSHR, shift))
                : FloatVector.fromArray(FLOATS, sums, index);
        FloatVector y = widen(yCodes.lanewise(LSHR, shift));
        FloatVector result =
            MULTIPLIES
                ? x.mul(y)
                : (SCALES_A ? x.mul(xScalar) : x).add(SCALES_B ? y.mul(yScalar) : y);
        if (!LAST) {
          result.intoArray(sums, index);
          continue;
        }
        // This is Float8.narrow on vectors. As a method, it would come too late for C2 to inline.
        IntVector bits = (DIVISOR == 1 ? result : result.div(DIVISOR)).reinterpretAsInts();
        IntVector size = bits.and(~SIGN);
        IntVector finite = size.min(GREATEST);
        IntVector exponent = finite.and(EXPONENT).max(LEAST_NORMAL);
        FloatVector sum =
            finite.reinterpretAsFloats().add(exponent.add(DROPPED << 23).reinterpretAsFloats());
        IntVector code =
            exponent
                .sub(LEAST_NORMAL)
                .lanewise(LSHR, DROPPED)
                .add(sum.reinterpretAsInts().and(0xff))
                .blend(INFINITY, size.eq(EXPONENT))
                .or(bits.lanewise(LSHR, 24).and(0x80))
                .blend(NAN, size.compare(GT, EXPONENT));
        codes = codes.or(code.lanewise(LSHL, shift));
      }
      if (LAST) {
        codes.reinterpretAsBytes().intoMemorySegment(results, outAt + at, ORDER);
      }
    }
  }

  /**
   * Converts each lane's low byte to float32. The byte is first read as a normal number, which
   * overstates a subnormal one by half of its distance from the least normal, and then corrected.
   * Multiplying a float32 subnormal would be shorter, but Intel's processors do that in microcode.
   */
  private static FloatVector widen(IntVector codes) {
    IntVector normal = codes.and(0x7f).lanewise(LSHL, DROPPED).add(LEAST_NORMAL - (1 << 23));
    FloatVector subnormal =
        normal.reinterpretAsFloats().mul(2).sub(Float.intBitsToFloat(LEAST_NORMAL));
    return normal
        .min(subnormal.reinterpretAsInts())
        .lanewise(VectorOperators.OR, EXPONENT, normal.compare(GT, GREATEST))
        .or(codes.lanewise(LSHL, 24).and(SIGN))
        .reinterpretAsFloats();
  }
}
