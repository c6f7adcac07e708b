package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;

/** The scalar {@link Template} for integers, and for the minimum and maximum of floats. */
final class ScalarBitsKernel {
  private static final Shape SHAPE = Template.shape(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SHAPE.segmentClass(Shape.A);
  private static final Class<? extends MemorySegment> B = SHAPE.segmentClass(Shape.B);
  private static final Class<? extends MemorySegment> OUT = SHAPE.segmentClass(Shape.OUT);
  private static final Op OP = SHAPE.op();
  private static final int SIZE = SHAPE.type().byteSize();
  private static final boolean FLOATS = SHAPE.type().isFloatingPoint();
  private static final Format FORMAT = Format.of(FLOATS ? SHAPE.type() : DataType.FLOAT64);
  private static final boolean UNSIGNED = SHAPE.isUnsigned();
  private static final long DIVISOR = (long) SHAPE.divisor();
  private static final int SPARE_BITS = Long.SIZE - Byte.SIZE * SIZE;

  private ScalarBitsKernel() {}

  static void run(
      Source a, Source b, MemorySegment out, long outAt, float[] sums, int from, int to) {
    MemorySegment xs = A.cast(a.memory);
    MemorySegment ys = B.cast(b.memory);
    MemorySegment results = OUT.cast(out);
    long xAt = a.offset;
    long yAt = b.offset;
    long xScalar = SHAPE.first() ? (long) a.scalar : 1;
    long yScalar = (long) b.scalar;
    for (int i = from; i < to; i++) {
      long at = (long) i * SIZE;
      long x = load(xs, xAt + at);
      long y = load(ys, yAt + at);
      store(results, outAt + at, OP == Op.PRE_MUL_SUM ? x * xScalar + y * yScalar : fold(x, y));
    }
  }

  private static long fold(long x, long y) {
    if (OP == Op.SUM) {
      return DIVISOR == 1 ? x + y : divide(x + y);
    } else if (OP == Op.PROD) {
      return x * y;
    } else if (FLOATS) {
      return selectFloat(x, y);
    }
    // Sign extension keeps the unsigned order, and flipping the top bit makes it the signed one.
    long flip = UNSIGNED ? Long.MIN_VALUE : 0;
    return select(x ^ flip, y ^ flip) ^ flip;
  }

  private static long divide(long sum) {
    return UNSIGNED
        ? Long.divideUnsigned((sum << SPARE_BITS) >>> SPARE_BITS, DIVISOR)
        : ((sum << SPARE_BITS) >> SPARE_BITS) / DIVISOR;
  }

  private static long select(long x, long y) {
    return OP == Op.MAX ? Math.max(x, y) : Math.min(x, y);
  }

  private static long selectFloat(long x, long y) {
    if (isNaN(x)) {
      return isNaN(y) ? FORMAT.nan() : y;
    }
    return isNaN(y) ? x : ordered(select(ordered(x), ordered(y)));
  }

  private static boolean isNaN(long bits) {
    return (bits & FORMAT.magnitude()) > FORMAT.infinity();
  }

  /** Turns a float's sign and magnitude into an integer of the same order, and back. */
  private static long ordered(long bits) {
    return bits ^ ((bits >> 63) & FORMAT.magnitude());
  }

  private static long load(MemorySegment memory, long at) {
    return switch (SIZE) {
      case 1 -> memory.get(JAVA_BYTE, at);
      case 2 -> memory.get(JAVA_SHORT_UNALIGNED, at);
      case 4 -> memory.get(JAVA_INT_UNALIGNED, at);
      default -> memory.get(JAVA_LONG_UNALIGNED, at);
    };
  }

  private static void store(MemorySegment memory, long at, long value) {
    switch (SIZE) {
      case 1 -> memory.set(JAVA_BYTE, at, (byte) value);
      case 2 -> memory.set(JAVA_SHORT_UNALIGNED, at, (short) value);
      case 4 -> memory.set(JAVA_INT_UNALIGNED, at, (int) value);
      default -> memory.set(JAVA_LONG_UNALIGNED, at, value);
    }
  }
}
