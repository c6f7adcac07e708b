package io.jccl.cli.perf;

import io.jccl.ReduceOp;

/** The reduction operations, with the names and in the order of nccl-tests. */
enum PerfOp {
  SUM,
  PROD,
  MAX,
  MIN,
  AVG,
  MULSUM;

  boolean isSum() {
    return this == SUM || this == AVG || this == MULSUM;
  }

  /** Returns the factor by which a rank's elements are multiplied before the reduction. */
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
    return FlagConverters.lowerCaseName(this);
  }
}
