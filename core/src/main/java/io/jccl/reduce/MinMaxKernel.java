package io.jccl.reduce;

import static io.jccl.reduce.Vectors.ORDER;
import static jdk.incubator.vector.VectorOperators.AND;
import static jdk.incubator.vector.VectorOperators.GT;
import static jdk.incubator.vector.VectorOperators.LT;

import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import jdk.incubator.vector.Vector;
import jdk.incubator.vector.VectorMask;
import jdk.incubator.vector.VectorSpecies;

/**
 * The vector kernel template for the minimum and maximum of floats; see {@link KernelFactory}. The
 * bits of floats compare like integers, except that the order of two negative numbers is reversed,
 * so no format needs converting.
 */
final class MinMaxKernel {
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final int SIZE = SPEC.type().byteSize();
  private static final VectorSpecies<Number> LANES = Vectors.lanes(SPEC.type());
  private static final VectorSpecies<Number> BITS = Vectors.integers(SIZE);
  private static final long MAGNITUDE = FloatFormat.of(SPEC.type()).magnitudeMask();
  private static final long INFINITY = FloatFormat.of(SPEC.type()).infinity();
  private static final long NAN = FloatFormat.of(SPEC.type()).nan();
  private static final boolean MAX = SPEC.op() == ReduceOpKind.MAX;

  private MinMaxKernel() {}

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
      Vector<Number> x = LANES.fromMemorySegment(xs, xOffset + at, ORDER).reinterpretShape(BITS, 0);
      Vector<Number> y = LANES.fromMemorySegment(ys, yOffset + at, ORDER).reinterpretShape(BITS, 0);
      VectorMask<Number> xIsNaN = x.lanewise(AND, MAGNITUDE).compare(GT, INFINITY);
      VectorMask<Number> yIsNaN = y.lanewise(AND, MAGNITUDE).compare(GT, INFINITY);
      VectorMask<Number> reversed = x.lanewise(AND, y).compare(LT, 0);
      VectorMask<Number> yWins = (MAX ? y.compare(GT, x) : x.compare(GT, y)).xor(reversed);
      x.blend(y, yWins.andNot(yIsNaN).or(xIsNaN))
          .blend(NAN, xIsNaN.and(yIsNaN))
          .reinterpretShape(LANES, 0)
          .intoMemorySegment(results, outOffset + at, ORDER);
    }
  }
}
