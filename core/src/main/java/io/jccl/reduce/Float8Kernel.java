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
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final boolean FIRST = SPEC.first();
  private static final boolean LAST = SPEC.last();
  private static final boolean MULTIPLIES = SPEC.op() == ReduceOpKind.PROD;
  private static final boolean SCALES_A = SPEC.scalesA();
  private static final boolean SCALES_B = SPEC.scalesB();
  private static final float DIVISOR = (float) SPEC.divisor();
  private static final VectorSpecies<Number> BYTES = Vectors.integers(1);
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int DROPPED_BITS = Float8.of(SPEC.type()).droppedBits();
  private static final int MIN_NORMAL = Float8.of(SPEC.type()).minNormal();
  private static final int MAX_FINITE = Float8.of(SPEC.type()).maxFinite();
  private static final int INFINITY = Float8.of(SPEC.type()).infinity();
  private static final int NAN = (int) FloatFormat.of(SPEC.type()).nan();
  private static final int PLANES = 4;
  private static final int SIGN = 0x8000_0000;
  private static final int EXPONENT = 0x7f80_0000;

  private Float8Kernel() {}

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
    for (long at = 0; at != count; at += Vectors.BYTES) {
      IntVector codes = IntVector.zero(IntVector.SPECIES_PREFERRED);
      IntVector xCodes =
          FIRST ? BYTES.fromMemorySegment(xs, xOffset + at, ORDER).reinterpretAsInts() : codes;
      IntVector yCodes = BYTES.fromMemorySegment(ys, yOffset + at, ORDER).reinterpretAsInts();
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
        IntVector magnitude = bits.and(~SIGN);
        IntVector finite = magnitude.min(MAX_FINITE);
        IntVector exponent = finite.and(EXPONENT).max(MIN_NORMAL);
        FloatVector sum =
            finite
                .reinterpretAsFloats()
                .add(exponent.add(DROPPED_BITS << 23).reinterpretAsFloats());
        IntVector code =
            exponent
                .sub(MIN_NORMAL)
                .lanewise(LSHR, DROPPED_BITS)
                .add(sum.reinterpretAsInts().and(0xff))
                .blend(INFINITY, magnitude.eq(EXPONENT))
                .or(bits.lanewise(LSHR, 24).and(0x80))
                .blend(NAN, magnitude.compare(GT, EXPONENT));
        codes = codes.or(code.lanewise(LSHL, shift));
      }
      if (LAST) {
        codes.reinterpretAsBytes().intoMemorySegment(results, outOffset + at, ORDER);
      }
    }
  }

  /**
   * Converts each lane's low byte to float32. The byte is first read as a normal number, which
   * overstates a subnormal one by half of its distance from the least normal, and then corrected.
   * Multiplying a float32 subnormal would be shorter, but Intel's processors do that in microcode.
   */
  private static FloatVector widen(IntVector codes) {
    IntVector normal = codes.and(0x7f).lanewise(LSHL, DROPPED_BITS).add(MIN_NORMAL - (1 << 23));
    FloatVector subnormal =
        normal.reinterpretAsFloats().mul(2).sub(Float.intBitsToFloat(MIN_NORMAL));
    return normal
        .min(subnormal.reinterpretAsInts())
        .lanewise(VectorOperators.OR, EXPONENT, normal.compare(GT, MAX_FINITE))
        .or(codes.lanewise(LSHL, 24).and(SIGN))
        .reinterpretAsFloats();
  }
}
