package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;

/**
 * Reduces any inputs by copying them, one tile at a time, into arrays of the type in which they are
 * combined. It does the work that no {@link VectorKernel} does: a new JVM's calls, the elements
 * after the last whole vector, and arrays of another type than the elements'.
 *
 * <p>Each step is a plain loop in a method of its own. Such a loop is tolerable in the interpreter
 * and quick to compile, and C2 vectorises most of them. A segment's accessors would take 200 ms per
 * megabyte until C2 had compiled them.
 */
abstract class ArrayKernel {
  /** The elements of a tile. The arrays of one tile fit the first-level cache together. */
  static final int TILE = 2048;

  /** Calls with fewer elements than this are short. */
  static final int SHORT_COUNT = 128;

  private final int elementBytes;

  ArrayKernel(DataType type) {
    elementBytes = type.byteSize();
  }

  /**
   * Returns a kernel for short or for long calls. C2 does not vectorise a loop that it has mostly
   * seen end early, so long calls get a copy of the class, which has a profile of its own.
   */
  static ArrayKernel of(DataType type, boolean isShort) {
    ArrayKernel kernel =
        type == DataType.FLOAT64
            ? new DoubleArrayKernel(type)
            : type.isFloatingPoint() ? new FloatArrayKernel(type) : new IntegerArrayKernel(type);
    return isShort ? kernel : KernelFactory.copyOf(kernel, type);
  }

  /**
   * Reduces the elements {@code [from, to)} of the inputs into those of {@code out}.
   *
   * @param op anything but {@code AVG}
   */
  final void reduce(
      ReduceOpKind op,
      double divisor,
      ReduceInput[] inputs,
      MemorySegment out,
      long outOffset,
      long from,
      long to) {
    for (long first = from; first < to; first += TILE) {
      int count = (int) Math.min(TILE, to - first);
      long at = first * elementBytes;
      for (int rank = 0; rank < inputs.length; rank++) {
        ReduceInput input = inputs[rank];
        load(input.memory, input.offset + at, rank == 0, count);
        if (op == ReduceOpKind.PRE_MUL_SUM) {
          scale(input.scalar, rank == 0, count);
        }
        if (rank > 0) {
          combine(op, count);
        }
      }
      if (divisor != 1) {
        divide(divisor, count);
      }
      store(out, outOffset + at, count);
    }
  }

  /** Reads a tile into the partial result if it is the first input's, or else into the operand. */
  abstract void load(MemorySegment from, long offset, boolean isFirst, int count);

  /** Multiplies the tile that has just been loaded. */
  abstract void scale(double scalar, boolean isFirst, int count);

  /** Combines the operand into the partial result. */
  abstract void combine(ReduceOpKind op, int count);

  abstract void divide(double divisor, int count);

  /** Writes the result in the elements' type, with every NaN made the canonical one. */
  abstract void store(MemorySegment to, long offset, int count);
}
