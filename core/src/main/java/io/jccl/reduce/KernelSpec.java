package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;

/**
 * All that is constant in one pass, {@code out = (a op b) / divisor}.
 *
 * @param op never {@code AVG}, which is a sum, scaled for floats, with a divisor
 * @param folds how many sources are folded into {@code a}: {@code b} and the next in its segment
 * @param first false if {@code a} is the result so far and must be read differently for that
 * @param last false if the result goes to {@link Scratch#sums} rather than to {@code out}
 * @param divisor 1, except in the last pass of an average
 * @param arrays which of {@link #A}, {@link #B} and {@link #OUT} are arrays, not native memory
 */
record KernelSpec(
    DataType type,
    ReduceOpKind op,
    int folds,
    boolean first,
    boolean last,
    double divisor,
    int arrays) {
  static final int A = 1;
  static final int B = 2;
  static final int OUT = 4;

  /** The shape of the pass that folds ranks {@code [from, to)} into those before them. */
  static KernelSpec of(DataType type, ReduceOpKind op, int from, int to, int ranks, int arrays) {
    ReduceOpKind fold = op;
    double divisor = 1;
    if (op == ReduceOpKind.AVG) {
      fold = type.isFloatingPoint() ? ReduceOpKind.PRE_MUL_SUM : ReduceOpKind.SUM;
      if (to >= ranks) {
        divisor = type.isFloatingPoint() ? ranks * averageScalar(ranks) : ranks;
      }
    }
    // Passes that would do the same get the same shape, since each shape is a job for the JIT.
    boolean first = from == 1 || !(widens(type, op) || fold == ReduceOpKind.PRE_MUL_SUM);
    boolean last = to >= ranks || !widens(type, op);
    return new KernelSpec(type, fold, to - from, first, last, divisor, arrays);
  }

  /** What an average of floats multiplies its inputs by: exact, and the sum cannot overflow. */
  static double averageScalar(int ranks) {
    return 1.0 / Long.highestOneBit(2L * ranks - 1);
  }

  /**
   * The most {@link #folds} that there is a template for. With three, eight float32 sources fold a
   * third faster than with one.
   */
  static int mostFolds(DataType type, ReduceOpKind op) {
    return type.isFloatingPoint() && (selects(op) || widens(type, op)) ? 1 : 3;
  }

  /** Whether the result so far is kept in float32 rather than in the elements' own type. */
  static boolean widens(DataType type, ReduceOpKind op) {
    return type.byteSize() < Float.BYTES && type.isFloatingPoint() && !selects(op);
  }

  /** Whether the result is one of the inputs, so that floats can be handled as bits. */
  static boolean selects(ReduceOpKind op) {
    return op == ReduceOpKind.MIN || op == ReduceOpKind.MAX;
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

  boolean scalesA() {
    return scalesB() && first;
  }

  boolean scalesB() {
    return op == ReduceOpKind.PRE_MUL_SUM;
  }

  boolean isUnsigned() {
    return type == DataType.UINT8 || type == DataType.UINT32 || type == DataType.UINT64;
  }
}
