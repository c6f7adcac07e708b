package io.jccl.reduce;

import java.lang.foreign.MemorySegment;

/** Where a pass reads one of its two inputs, and the factor that a scaling pass applies to it. */
final class Source {
  MemorySegment memory = MemorySegment.NULL;
  long offset;
  double scalar;

  Source() {}

  Source(MemorySegment memory) {
    this.memory = memory;
  }
}
