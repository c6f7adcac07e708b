package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.lang.foreign.MemorySegment;

/**
 * All that is constant in one pass, {@code out = (a op b) / divisor}.
 *
 * @param op never {@code AVG}, which is a sum, scaled for floats, with a divisor
 * @param first whether {@code a} is a rank's input rather than the result so far
 * @param last whether {@code out} is the final result
 * @param divisor 1, except in the last pass of an average
 * @param arrays which operands are arrays rather than native memory, from {@link #A}, {@link #B}
 *     and {@link #OUT}
 */
record Shape(DataType type, Op op, boolean first, boolean last, double divisor, int arrays) {
  static final int A = 1;
  static final int B = 2;
  static final int OUT = 4;

  /** The shape of one of the passes that apply {@code op} to {@code ranks} inputs. */
  static Shape of(DataType type, Op op, int ranks, boolean first, boolean last, int arrays) {
    if (op != Op.AVG) {
      return new Shape(type, op, first, last, 1, arrays);
    } else if (type.isFloatingPoint()) {
      double divisor = last ? ranks * averageScalar(ranks) : 1;
      return new Shape(type, Op.PRE_MUL_SUM, first, last, divisor, arrays);
    }
    return new Shape(type, Op.SUM, first, last, last ? ranks : 1, arrays);
  }

  /** What an average of floats multiplies its inputs by: exact, and the sum cannot overflow. */
  static double averageScalar(int ranks) {
    return 1.0 / Long.highestOneBit(2L * ranks - 1);
  }

  /** Whether the result so far is kept in float32 rather than in the elements' own type. */
  static boolean widens(DataType type, Op op) {
    return type.isFloatingPoint() && type.byteSize() < Float.BYTES && !selects(op);
  }

  /** Whether the result is one of the inputs, so that floats can be handled as bits. */
  static boolean selects(Op op) {
    return op == Op.MIN || op == Op.MAX;
  }

  /** A new array of the kind that holds {@code type}: the only kind that kernels take. */
  static MemorySegment newArray(DataType type, int count) {
    return switch (type) {
      case INT8, UINT8, FLOAT8_E4M3, FLOAT8_E5M2 -> MemorySegment.ofArray(new byte[count]);
      case FLOAT16, BFLOAT16 -> MemorySegment.ofArray(new short[count]);
      case INT32, UINT32 -> MemorySegment.ofArray(new int[count]);
      case INT64, UINT64 -> MemorySegment.ofArray(new long[count]);
      case FLOAT32 -> MemorySegment.ofArray(new float[count]);
      case FLOAT64 -> MemorySegment.ofArray(new double[count]);
    };
  }

  boolean isArray(int operand) {
    return (arrays & operand) != 0;
  }

  /**
   * The JDK's class for an operand's segment. Its class for mapped files extends the native one.
   */
  Class<? extends MemorySegment> segmentClass(int operand) {
    return (isArray(operand) ? newArray(type, 0) : MemorySegment.NULL).getClass();
  }

  boolean isUnsigned() {
    return type == DataType.UINT8 || type == DataType.UINT32 || type == DataType.UINT64;
  }
}
