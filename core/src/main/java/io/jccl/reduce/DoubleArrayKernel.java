package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.MemorySegment;

/** The {@link ArrayKernel} for float64. */
final class DoubleArrayKernel extends ArrayKernel {
  private final double[] results = new double[TILE];
  private final double[] operands = new double[TILE];

  DoubleArrayKernel(DataType type) {
    super(type);
  }

  /** Returns the greater or the lesser value, and skips a NaN. */
  static double select(boolean isMax, double x, double y) {
    if (Double.isNaN(x) || Double.isNaN(y)) {
      return Double.isNaN(x) ? y : x;
    }
    return isMax ? Math.max(x, y) : Math.min(x, y);
  }

  @Override
  void load(MemorySegment from, long offset, boolean isFirst, int count) {
    MemorySegment.copy(from, JAVA_DOUBLE_UNALIGNED, offset, isFirst ? results : operands, 0, count);
  }

  @Override
  void scale(double scalar, boolean isFirst, int count) {
    double[] values = isFirst ? results : operands;
    for (int i = 0; i < count; i++) {
      values[i] *= scalar;
    }
  }

  @Override
  void combine(ReduceOpKind op, int count) {
    double[] xs = results;
    double[] ys = operands;
    if (KernelSpec.isMinOrMax(op)) {
      for (int i = 0; i < count; i++) {
        xs[i] = select(op == ReduceOpKind.MAX, xs[i], ys[i]);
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
    double[] values = results;
    for (int i = 0; i < count; i++) {
      values[i] /= divisor;
    }
  }

  @Override
  void store(MemorySegment to, long offset, int count) {
    double[] values = results;
    for (int i = 0; i < count; i++) {
      if (Double.isNaN(values[i])) {
        values[i] = Double.NaN;
      }
    }
    MemorySegment.copy(values, 0, to, JAVA_DOUBLE_UNALIGNED, offset, count);
  }
}
