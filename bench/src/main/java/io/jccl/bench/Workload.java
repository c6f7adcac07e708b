package io.jccl.bench;

import io.jccl.DataType;

/** What is called, apart from its size. */
record Workload(Collective collective, Memory memory, DataType type, Reduction reduction) {
  static final Workload PLAIN_ALL_REDUCE = float32Sum(Collective.ALL_REDUCE, Memory.PLAIN);

  static Workload float32Sum(Collective collective, Memory memory) {
    return new Workload(collective, memory, DataType.FLOAT32, Reduction.SUM);
  }
}
