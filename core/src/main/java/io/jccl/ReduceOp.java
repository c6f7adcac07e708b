package io.jccl;

import org.jspecify.annotations.Nullable;

/**
 * How a reduction combines the ranks' elements.
 *
 * <p>Elements are combined in rank order, so every rank and every run gets the same bits. Integers
 * wrap around. 16- and 8-bit floats are combined in float32 and rounded once.
 */
public final class ReduceOp {
  /** The sum. */
  public static final ReduceOp SUM = new ReduceOp("SUM", 1);

  /** The product. */
  public static final ReduceOp PROD = new ReduceOp("PROD", 1);

  /** The greatest. Unlike {@link Math#max}, it is NaN only if every element is. */
  public static final ReduceOp MAX = new ReduceOp("MAX", 1);

  /** The least. Unlike {@link Math#min}, it is NaN only if every element is. */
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
   * A sum in which this rank's elements are first multiplied by a scalar.
   *
   * @param scalar this rank's own factor; a whole number if the elements are integers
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
