package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;

/**
 * The {@link ArrayKernel} for integers, which it extends by their sign to 64 bits. The lower bits
 * of a sum or a product then wrap around as they would in the elements' own type.
 */
final class IntegerArrayKernel extends ArrayKernel {
  private final int elementBytes;
  private final boolean isUnsigned;
  private final long[] results = new long[TILE];
  private final long[] operands = new long[TILE];
  private final int[] ints = new int[TILE];
  private final byte[] bytes = new byte[TILE];

  IntegerArrayKernel(DataType type) {
    super(type);
    elementBytes = type.byteSize();
    isUnsigned = KernelSpec.isUnsigned(type);
  }

  @Override
  void load(MemorySegment from, long offset, boolean isFirst, int count) {
    long[] into = isFirst ? results : operands;
    if (elementBytes == Long.BYTES) {
      MemorySegment.copy(from, JAVA_LONG_UNALIGNED, offset, into, 0, count);
    } else if (elementBytes == Integer.BYTES) {
      MemorySegment.copy(from, JAVA_INT_UNALIGNED, offset, ints, 0, count);
      for (int i = 0; i < count; i++) {
        into[i] = ints[i];
      }
    } else {
      MemorySegment.copy(from, JAVA_BYTE, offset, bytes, 0, count);
      for (int i = 0; i < count; i++) {
        into[i] = bytes[i];
      }
    }
  }

  @Override
  void scale(double scalar, boolean isFirst, int count) {
    long[] values = isFirst ? results : operands;
    long factor = (long) scalar;
    for (int i = 0; i < count; i++) {
      values[i] *= factor;
    }
  }

  @Override
  void combine(ReduceOpKind op, int count) {
    long[] xs = results;
    long[] ys = operands;
    if (KernelSpec.isMinOrMax(op)) {
      // Sign extension keeps the unsigned order, and flipping the top bit makes it the signed one.
      // Flipping all bits reverses an order.
      long flip = (isUnsigned ? Long.MIN_VALUE : 0) ^ (op == ReduceOpKind.MIN ? -1 : 0);
      for (int i = 0; i < count; i++) {
        xs[i] = Math.max(xs[i] ^ flip, ys[i] ^ flip) ^ flip;
      }
    } else if (op == ReduceOpKind.PROD) {
      for (int i = 0; i < count; i++) {
        xs[i] *= ys[i];
      }
    } else {
      for (int i = 0; i < count; i++) {
        xs[i] += ys[i];
      }
    }
  }

  @Override
  void divide(double divisor, int count) {
    int unusedBits = Long.SIZE - elementBytes * Byte.SIZE;
    for (int i = 0; i < count; i++) {
      long wrapped = results[i] << unusedBits;
      results[i] =
          isUnsigned
              ? Long.divideUnsigned(wrapped >>> unusedBits, (long) divisor)
              : (wrapped >> unusedBits) / (long) divisor;
    }
  }

  @Override
  void store(MemorySegment to, long offset, int count) {
    if (elementBytes == Long.BYTES) {
      MemorySegment.copy(results, 0, to, JAVA_LONG_UNALIGNED, offset, count);
    } else if (elementBytes == Integer.BYTES) {
      for (int i = 0; i < count; i++) {
        ints[i] = (int) results[i];
      }
      MemorySegment.copy(ints, 0, to, JAVA_INT_UNALIGNED, offset, count);
    } else {
      for (int i = 0; i < count; i++) {
        bytes[i] = (byte) results[i];
      }
      MemorySegment.copy(bytes, 0, to, JAVA_BYTE, offset, count);
    }
  }
}
