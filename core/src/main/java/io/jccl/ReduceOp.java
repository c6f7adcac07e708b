package io.jccl;

import org.jspecify.annotations.Nullable;

/**
 * The operation with which a reduction combines the elements of all ranks.
 *
 * <p>Every rank gets the same bits, and so does every run with the same layout, settings and tuning
 * file. Integers wrap around. On one machine, elements are combined in rank order, and 16-bit and
 * 8-bit floats are combined in float32 and rounded once. Between machines, those two rules hold
 * only with {@code JCCL_DETERMINISTIC=1}.
 */
public final class ReduceOp {
  /** The sum. */
  public static final ReduceOp SUM = new ReduceOp("SUM", 1);

  /** The product. */
  public static final ReduceOp PROD = new ReduceOp("PROD", 1);

  /** The maximum. Unlike {@link Math#max}, the result is NaN only if every element is NaN. */
  public static final ReduceOp MAX = new ReduceOp("MAX", 1);

  /** The minimum. Unlike {@link Math#min}, the result is NaN only if every element is NaN. */
  public static final ReduceOp MIN = new ReduceOp("MIN", 1);

  /** The sum divided by the number of ranks. Integer division truncates toward zero. */
  public static final ReduceOp AVG = new ReduceOp("AVG", 1);

  private final String name;
  private final double scalar;

  private ReduceOp(String name, double scalar) {
    this.name = name;
    this.scalar = scalar;
  }

  /**
   * Returns a sum that first multiplies each rank's elements by that rank's scalar.
   *
   * @param scalar this rank's own factor, which must be a whole number if the elements are integers
   * @return the operation
   */
  public static ReduceOp preMulSum(double scalar) {
    return new ReduceOp("preMulSum(" + scalar + ")", scalar);
  }

  /** {@return the scalar given to {@link #preMulSum}, or 1 for any other operation} */
  public double scalar() {
    return scalar;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ReduceOp op && name.equals(op.name);
  }

  @Override
  public int hashCode() {
    return name.hashCode();
  }

  @Override
  public String toString() {
    return name;
  }
}
