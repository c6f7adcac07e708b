package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;

/**
 * The scalar kernel template; see {@link KernelFactory}. It handles an element as its bits,
 * sign-extended to a long.
 */
final class ScalarKernel {
  private static final KernelSpec SPEC = KernelFactory.spec(MethodHandles.lookup());
  private static final Class<? extends MemorySegment> A = SPEC.segmentClass(KernelSpec.A);
  private static final Class<? extends MemorySegment> B = SPEC.segmentClass(KernelSpec.B);
  private static final Class<? extends MemorySegment> OUT = SPEC.segmentClass(KernelSpec.OUT);
  private static final DataType TYPE = SPEC.type();
  private static final ReduceOpKind OP = SPEC.op();
  private static final int INPUTS_PER_PASS = SPEC.inputsPerPass();
  private static final int SIZE = TYPE.byteSize();
  private static final int BITS = SIZE * Byte.SIZE;
  private static final long MASK = -1L >>> -BITS;
  private static final boolean FLOATS = TYPE.isFloatingPoint();
  private static final boolean UNSIGNED = SPEC.isUnsigned();
  private static final boolean IS_MIN_OR_MAX = KernelSpec.isMinOrMax(OP);
  private static final boolean SCALES = OP == ReduceOpKind.PRE_MUL_SUM;
  private static final boolean FIRST = SPEC.first();
  private static final boolean READS_A = FIRST || !KernelSpec.widens(TYPE, OP);
  private static final boolean WRITES_OUT = SPEC.last();
  private static final int PLANES = TYPE == DataType.FLOAT16 ? 1 : Math.ceilDiv(Float.BYTES, SIZE);
  private static final double DIVISOR = SPEC.divisor();
  private static final FloatFormat FORMAT = FloatFormat.of(FLOATS ? TYPE : DataType.FLOAT64);
  private static final Float8 FLOAT8 = Float8.of(TYPE);

  private ScalarKernel() {}

  /** Reduces the few elements in {@code [from, to)} that are left after the bulk of a call. */
  static void runTail(
      ReduceInput a,
      ReduceInput b,
      MemorySegment out,
      long outOffset,
      Scratch scratch,
      int from,
      int to) {
    // With != and a long counter, C2 does not make this a counted loop, whose set-up would cost 10
    // ns.
    for (long at = (long) from * SIZE; at != (long) to * SIZE; at += SIZE) {
      long x = READS_A ? load(A.cast(a.memory), a.offset + at) : 0;
      ReduceInput input = b;
      for (int k = 0; k < INPUTS_PER_PASS; k++, input = input.next) {
        long y = load(B.cast(input.memory), input.offset + at);
        x = fold(x, FIRST && k == 0 ? a.scalar : 1, y, input.scalar, scratch, (int) at / SIZE);
      }
      if (WRITES_OUT) {
        store(OUT.cast(out), outOffset + at, x);
      }
    }
  }

  /**
   * Reduces the first {@code count} elements, which fill a whole number of longs, by copying them
   * to arrays. This code mainly runs before C2 has compiled anything, and until then a segment's
   * accessors take 200 ms per megabyte.
   */
  static void run(
      ReduceInput a, ReduceInput b, MemorySegment out, long outOffset, Scratch scratch, int count) {
    long end = (long) count * SIZE;
    for (long at = 0; at < end; at += Scratch.WORDS * Long.BYTES) {
      int words = (int) Math.min((end - at) / Long.BYTES, Scratch.WORDS);
      if (READS_A) {
        MemorySegment.copy(a.memory, JAVA_LONG_UNALIGNED, a.offset + at, scratch.xWords, 0, words);
      }
      ReduceInput input = b;
      for (int k = 0; k < INPUTS_PER_PASS; k++, input = input.next) {
        MemorySegment.copy(
            input.memory, JAVA_LONG_UNALIGNED, input.offset + at, scratch.yWords, 0, words);
        foldWords(scratch, FIRST && k == 0 ? a.scalar : 1, input.scalar, (int) at / SIZE, words);
      }
      if (WRITES_OUT) {
        MemorySegment.copy(scratch.xWords, 0, out, JAVA_LONG_UNALIGNED, outOffset + at, words);
      }
    }
  }

  private static void foldWords(
      Scratch scratch, double xScalar, double yScalar, int from, int words) {
    long[] xs = scratch.xWords;
    long[] ys = scratch.yWords;
    int index = from;
    for (int word = 0; word < words; word++) {
      long result = 0;
      for (int shift = 0; shift < Long.SIZE; shift += BITS) {
        long x = signed(xs[word] >> shift);
        long y = signed(ys[word] >> shift);
        result |= (fold(x, xScalar, y, yScalar, scratch, index++) & MASK) << shift;
      }
      xs[word] = result;
    }
  }

  private static long fold(
      long x, double xScalar, long y, double yScalar, Scratch scratch, int index) {
    if (IS_MIN_OR_MAX) {
      return FLOATS ? selectFloat(x, y) : selectInteger(x, y);
    } else if (!FLOATS) {
      return foldIntegers(x, xScalar, y, yScalar);
    } else if (SIZE == Double.BYTES) {
      return foldDoubles(Double.longBitsToDouble(x), xScalar, Double.longBitsToDouble(y), yScalar);
    }
    int sum = index % PLANES * (Scratch.SUMS / PLANES) + index / PLANES;
    float partial = READS_A ? widen(x) : scratch.sums[sum];
    float result = foldFloats(partial, (float) xScalar, widen(y), (float) yScalar);
    if (WRITES_OUT) {
      return narrow(result);
    }
    scratch.sums[sum] = result;
    return 0;
  }

  private static long foldIntegers(long x, double xScalar, long y, double yScalar) {
    long result =
        OP == ReduceOpKind.PROD ? x * y : SCALES ? x * (long) xScalar + y * (long) yScalar : x + y;
    if (DIVISOR == 1) {
      return result;
    }
    return UNSIGNED
        ? Long.divideUnsigned(result & MASK, (long) DIVISOR)
        : signed(result) / (long) DIVISOR;
  }

  private static long foldDoubles(double x, double xScalar, double y, double yScalar) {
    double result = OP == ReduceOpKind.PROD ? x * y : SCALES ? x * xScalar + y * yScalar : x + y;
    return Double.doubleToLongBits(result / DIVISOR);
  }

  private static float foldFloats(float x, float xScalar, float y, float yScalar) {
    float result = OP == ReduceOpKind.PROD ? x * y : SCALES ? x * xScalar + y * yScalar : x + y;
    return result / (float) DIVISOR;
  }

  private static long selectInteger(long x, long y) {
    // Sign extension keeps the unsigned order, and flipping the top bit makes it the signed one.
    long flip = UNSIGNED ? Long.MIN_VALUE : 0;
    return (OP == ReduceOpKind.MAX ? Math.max(x ^ flip, y ^ flip) : Math.min(x ^ flip, y ^ flip))
        ^ flip;
  }

  private static long selectFloat(long x, long y) {
    if (isNaN(x)) {
      return isNaN(y) ? FORMAT.nan() : y;
    }
    return isNaN(y) ? x : ordered(selectInteger(ordered(x), ordered(y)));
  }

  private static boolean isNaN(long bits) {
    return (bits & FORMAT.magnitudeMask()) > FORMAT.infinity();
  }

  /** Maps a float's sign and magnitude to an integer with the same order. It is its own inverse. */
  private static long ordered(long bits) {
    return bits ^ ((bits >> 63) & FORMAT.magnitudeMask());
  }

  private static long signed(long bits) {
    return (bits << -BITS) >> -BITS;
  }

  private static float widen(long bits) {
    if (SIZE == Byte.BYTES) {
      return FLOAT8.widen((byte) bits);
    } else if (TYPE == DataType.FLOAT16) {
      return Float.float16ToFloat((short) bits);
    }
    return Float.intBitsToFloat((int) bits << (Float.SIZE - BITS));
  }

  private static long narrow(float value) {
    if (Float.isNaN(value)) {
      return FORMAT.nan();
    } else if (SIZE == Byte.BYTES) {
      return FLOAT8.narrow(value);
    } else if (TYPE == DataType.FLOAT16) {
      return Float.floatToFloat16(value);
    }
    int bits = Float.floatToRawIntBits(value);
    return SIZE == Float.BYTES ? bits : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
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
