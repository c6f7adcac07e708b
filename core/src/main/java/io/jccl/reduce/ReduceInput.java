package io.jccl.reduce;

import java.lang.foreign.MemorySegment;

/** One input of a pass: its location, and the factor by which a scaling pass multiplies it. */
final class ReduceInput {
  MemorySegment memory = MemorySegment.NULL;
  long offset;
  double scalar;

  /** The next rank's input, for a pass that reduces several. */
  ReduceInput next = this;

  void set(MemorySegment memory, long offset, double scalar) {
    this.memory = memory;
    this.offset = offset;
    // Use the canonical NaN, since BFloat16Kernel could round any other NaN to a number.
    this.scalar = Double.isNaN(scalar) ? Double.NaN : scalar;
  }

  @SuppressWarnings("NullAway") // storing anything but null can cost a fence in G1's write barrier
  void clear() {
    memory = null;
  }
}
