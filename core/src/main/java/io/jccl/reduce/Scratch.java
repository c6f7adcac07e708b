package io.jccl.reduce;

/** The temporary arrays of the vector kernels. Each {@link VectorReducer} has its own. */
final class Scratch {
  static final int SUMS = 4096;

  /**
   * The partial result for floats of 8 and 16 bits. Where a vector kernel packs k elements into a
   * lane, the array consists of k planes of equal length, and element i is in plane i mod k.
   */
  final float[] sums = new float[SUMS];

  /** The result of {@link Float16Kernel}. */
  final char[] halves = new char[SUMS];
}
