package io.jccl.cli.perf;

import io.jccl.ReduceOp;

/** The reductions, by nccl-tests' names and in its order. */
enum PerfOp {
  SUM,
  PROD,
  MAX,
  MIN,
  AVG,
  MULSUM;

  boolean adds() {
    return this == SUM || this == AVG || this == MULSUM;
  }

  /** What a rank's elements are multiplied by before they are combined. */
  int scalar(int rank) {
    return this == MULSUM ? 1 + rank % 2 : 1;
  }

  ReduceOp forRank(int rank) {
    return switch (this) {
      case SUM -> ReduceOp.SUM;
      case PROD -> ReduceOp.PROD;
      case MAX -> ReduceOp.MAX;
      case MIN -> ReduceOp.MIN;
      case AVG -> ReduceOp.AVG;
      case MULSUM -> ReduceOp.preMulSum(scalar(rank));
    };
  }

  @Override
  public String toString() {
    return FlagConverters.word(this);
  }
}
