package io.jccl.reduce;

/** The arrays that kernels work in. Each rank has its own. */
final class Scratch {
  static final int SUMS = 4096;
  static final int WORDS = 512;

  /**
   * The result so far for floats of 8 and 16 bits. Where a vector kernel packs k elements into a
   * lane, the array is k planes of equal length, and element i lies in plane i mod k.
   */
  final float[] sums = new float[SUMS];

  /** The result of {@link Float16Kernel}. */
  final char[] halves = new char[SUMS];

  /** Copies of the two operands, for {@link ScalarKernel}. */
  final long[] xWords = new long[WORDS];

  final long[] yWords = new long[WORDS];
}
