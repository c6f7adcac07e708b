package io.jccl.reduce;

import java.lang.foreign.MemorySegment;

/** Where a pass reads an input, and the factor that a scaling pass applies to it. */
final class ReduceInput {
  MemorySegment memory = MemorySegment.NULL;
  long offset;
  double scalar;

  /** The next rank's, for a pass that folds several. */
  ReduceInput next = this;

  void set(MemorySegment memory, long offset, double scalar) {
    this.memory = memory;
    this.offset = offset;
    // BFloat16Kernel could round a NaN with any other bits to a number.
    this.scalar = Double.isNaN(scalar) ? Double.NaN : scalar;
  }

  @SuppressWarnings("NullAway") // storing anything else can cost a fence in G1's write barrier
  void forget() {
    memory = null;
  }
}
