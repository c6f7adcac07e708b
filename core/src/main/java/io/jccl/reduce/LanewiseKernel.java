package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static jdk.incubator.vector.VectorOperators.NE;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.Vector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector kernel template for operations that the Vector API has for the elements' own type; see
 * {@link KernelFactory}.
 */
final class LanewiseKernel {
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final int INPUTS_PER_PASS = SPEC.inputsPerPass();
  private static final int SIZE = SPEC.type().byteSize();
  private static final boolean FLOATS = SPEC.type().isFloatingPoint();
  private static final VectorSpecies<Number> LANES = Vectors.lanes(SPEC.type());
  private static final VectorSpecies<Number> BITS = Vectors.integers(SIZE);
  private static final boolean SCALES_A = SPEC.scalesA();
  private static final boolean SCALES_B = SPEC.scalesB();
  private static final boolean DIVIDES = SPEC.divisor() != 1;
  private static final long DIVISOR = bits(SPEC.divisor());
  private static final long NAN = bits(Double.NaN);
  private static final VectorOperators.Binary OPERATOR = Vectors.operator(SPEC);

  private LanewiseKernel() {}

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
    long zOffset = INPUTS_PER_PASS > 1 ? b.next.offset : 0;
    long wOffset = INPUTS_PER_PASS > 2 ? b.next.next.offset : 0;
    long xBits = SCALES_A ? bits(a.scalar) : 0;
    long yBits = SCALES_B ? bits(b.scalar) : 0;
    long zBits = SCALES_B ? bits(b.next.scalar) : 0;
    long wBits = SCALES_B ? bits(b.next.next.scalar) : 0;
    Vector<Number> xScalar = BITS.broadcast(xBits).reinterpretShape(LANES, 0);
    Vector<Number> yScalar = BITS.broadcast(yBits).reinterpretShape(LANES, 0);
    Vector<Number> zScalar = BITS.broadcast(zBits).reinterpretShape(LANES, 0);
    Vector<Number> wScalar = BITS.broadcast(wBits).reinterpretShape(LANES, 0);
    Vector<Number> divisor = BITS.broadcast(DIVISOR).reinterpretShape(LANES, 0);
    Vector<Number> nan = BITS.broadcast(NAN).reinterpretShape(LANES, 0);
    // A long counter that starts at 0 gets the best addressing mode. An int counter with another
    // start runs at half the speed.
    for (long at = 0; at < (long) count * SIZE; at += Vectors.BYTES) {
      Vector<Number> x = LANES.fromMemorySegment(xs, xOffset + at, ORDER);
      Vector<Number> y = LANES.fromMemorySegment(ys, yOffset + at, ORDER);
      Vector<Number> result = SCALES_A ? x.mul(xScalar) : x;
      result = result.lanewise(OPERATOR, SCALES_B ? y.mul(yScalar) : y);
      if (INPUTS_PER_PASS > 1) {
        Vector<Number> z = LANES.fromMemorySegment(ys, zOffset + at, ORDER);
        result = result.lanewise(OPERATOR, SCALES_B ? z.mul(zScalar) : z);
      }
      if (INPUTS_PER_PASS > 2) {
        Vector<Number> w = LANES.fromMemorySegment(ys, wOffset + at, ORDER);
        result = result.lanewise(OPERATOR, SCALES_B ? w.mul(wScalar) : w);
      }
      result = DIVIDES ? result.div(divisor) : result;
      result = FLOATS ? result.blend(nan, result.compare(NE, result)) : result;
      result.intoMemorySegment(results, outOffset + at, ORDER);
    }
  }

  /**
   * Returns the bits of {@code value} as one element. Unlike a value, bits can be broadcast to any
   * type of lane.
   */
  private static long bits(double value) {
    if (FLOATS) {
      return SIZE == Float.BYTES
          ? Float.floatToIntBits((float) value)
          : Double.doubleToLongBits(value);
    }
    return ((long) value << -(Byte.SIZE * SIZE)) >> -(Byte.SIZE * SIZE);
  }
}
