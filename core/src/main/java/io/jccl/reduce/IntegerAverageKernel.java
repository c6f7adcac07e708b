package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static jdk.incubator.vector.VectorOperators.ADD;
import static jdk.incubator.vector.VectorOperators.AND;
import static jdk.incubator.vector.VectorOperators.LSHR;
import static jdk.incubator.vector.VectorOperators.LT;
import static jdk.incubator.vector.VectorOperators.MUL;
import static jdk.incubator.vector.VectorOperators.SUB;
import static jdk.incubator.vector.VectorOperators.UGE;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.Vector;
import jdk.incubator.vector.VectorMask;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector kernel template for the last pass of an average of integers; see {@link
 * KernelFactory}.
 *
 * <p>Vectors have no integer division. So unless the divisor is a power of two, the sum's magnitude
 * is multiplied by the divisor's reciprocal, half a lane at a time. The product is at most three
 * less than the quotient, and the remainder gives the correction.
 */
final class IntegerAverageKernel {
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final int SIZE = SPEC.type().byteSize();
  private static final boolean SIGNED = !SPEC.isUnsigned();
  private static final VectorSpecies<Number> LANES = Vectors.lanes(SPEC.type());

  /**
   * x86 cannot multiply or shift byte lanes, so bytes are handled in pairs. No step carries from
   * one byte into the next.
   */
  private static final VectorSpecies<Number> WORK = Vectors.integers(Math.max(SIZE, Short.BYTES));

  private static final long DIVISOR = (long) SPEC.divisor();
  private static final long TWICE = SIZE == 1 ? (byte) (2 * DIVISOR) : 2 * DIVISOR;
  private static final boolean SHIFTS = Long.bitCount(DIVISOR) == 1;
  private static final int SHIFT = Long.numberOfTrailingZeros(DIVISOR);
  private static final int HALF = SIZE * Byte.SIZE / 2;
  private static final long LOW = SIZE == 1 ? 0x0f0f : (1L << HALF) - 1;
  private static final long RECIPROCAL =
      Long.divideUnsigned(-1L >>> (Long.SIZE - 2 * HALF), DIVISOR);
  private static final long BY_HIGH = RECIPROCAL >>> HALF;
  private static final long BY_LOW = RECIPROCAL - (BY_HIGH << HALF);

  private IntegerAverageKernel() {}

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
    for (long at = 0; at < (long) count * SIZE; at += Vectors.BYTES) {
      Vector<Number> x = LANES.fromMemorySegment(xs, xOffset + at, ORDER);
      Vector<Number> sum = x.add(LANES.fromMemorySegment(ys, yOffset + at, ORDER));
      Vector<Number> magnitude =
          SIGNED ? sum.blend(LANES.zero().sub(sum), sum.compare(LT, 0)) : sum;
      Vector<Number> work = magnitude.reinterpretShape(WORK, 0);
      Vector<Number> mean;
      if (SHIFTS) {
        mean = work.lanewise(LSHR, SHIFT).reinterpretShape(LANES, 0);
        mean = SIZE == 1 ? mean.lanewise(AND, 0xff >> SHIFT) : mean;
      } else {
        Vector<Number> high = work.lanewise(LSHR, HALF).lanewise(AND, LOW);
        Vector<Number> low = work.lanewise(AND, LOW);
        Vector<Number> estimate = high.lanewise(MUL, BY_HIGH);
        estimate = estimate.add(high.lanewise(MUL, BY_LOW).lanewise(LSHR, HALF).lanewise(AND, LOW));
        estimate = estimate.add(low.lanewise(MUL, BY_HIGH).lanewise(LSHR, HALF).lanewise(AND, LOW));
        Vector<Number> remainder =
            work.sub(estimate.lanewise(MUL, DIVISOR)).reinterpretShape(LANES, 0);
        VectorMask<Number> twoShort = remainder.compare(UGE, TWICE);
        VectorMask<Number> oneShort =
            remainder.lanewise(SUB, TWICE, twoShort).compare(UGE, DIVISOR);
        mean = estimate.reinterpretShape(LANES, 0);
        mean = mean.lanewise(ADD, 2, twoShort).lanewise(ADD, 1, oneShort);
      }
      if (SIGNED) {
        mean = mean.blend(LANES.zero().sub(mean), sum.compare(LT, 0));
      }
      mean.intoMemorySegment(results, outOffset + at, ORDER);
    }
  }
}
