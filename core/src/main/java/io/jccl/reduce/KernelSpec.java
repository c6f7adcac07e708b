package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * The constants for which a kernel is specialized. They describe one pass, {@code out = (a op b) /
 * divisor}.
 *
 * @param op never {@code AVG}, which becomes a sum (a scaled one for floats) with a divisor
 * @param inputsPerPass how many inputs are reduced into {@code a}: {@code b}, and those that follow
 *     it in the same segment
 * @param first false if {@code a} is a partial result, and must therefore be read differently
 * @param last false if the result goes to {@link Scratch#sums} rather than to {@code out}
 * @param divisor 1, except in the last pass of an average
 * @param arrays which of {@link #A}, {@link #B} and {@link #OUT} are arrays, not native memory
 */
record KernelSpec(
    DataType type,
    ReduceOpKind op,
    int inputsPerPass,
    boolean first,
    boolean last,
    double divisor,
    int arrays) {
  static final int A = 1;
  static final int B = 2;
  static final int OUT = 4;

  /** Gives equivalent passes the same spec, since the JIT has to compile a kernel for each. */
  static KernelSpec of(
      DataType type,
      ReduceOpKind op,
      int inputsPerPass,
      boolean isFirst,
      boolean isLast,
      double divisor,
      int arrays) {
    boolean first = isFirst || !(widens(type, op) || op == ReduceOpKind.PRE_MUL_SUM);
    boolean last = isLast || !widens(type, op);
    return new KernelSpec(type, op, inputsPerPass, first, last, divisor, arrays);
  }

  /** Returns a key for a map. Linking a record's own {@code hashCode} would stall a call 20 ms. */
  List<Object> key() {
    return List.of(type, op, inputsPerPass, first, last, divisor, arrays);
  }

  /**
   * Returns the most {@link #inputsPerPass} that a template supports. With three, eight float32
   * inputs are reduced a third faster than with one.
   */
  static int maxInputsPerPass(DataType type, ReduceOpKind op) {
    return type.isFloatingPoint() && (isMinOrMax(op) || widens(type, op)) ? 1 : 3;
  }

  /** Whether the partial result is kept in float32 rather than in the elements' own type. */
  static boolean widens(DataType type, ReduceOpKind op) {
    return type.byteSize() < Float.BYTES && type.isFloatingPoint() && !isMinOrMax(op);
  }

  /** Whether the result is one of the inputs, so that floats can be handled as bits. */
  static boolean isMinOrMax(ReduceOpKind op) {
    return op == ReduceOpKind.MIN || op == ReduceOpKind.MAX;
  }

  /** Returns a new array of the Java type that holds {@code type}. Kernels take no other arrays. */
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
   * Returns the JDK's class for an operand's segment. The class for mapped files extends the one
   * for native memory.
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
    return isUnsigned(type);
  }

  static boolean isUnsigned(DataType type) {
    return type == DataType.UINT8 || type == DataType.UINT32 || type == DataType.UINT64;
  }
}
