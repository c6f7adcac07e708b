package io.jccl.bench;

import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.util.stream.DoubleStream;

/** Each of jccl's operations, with the result to expect from it. */
enum Reduction {
  SUM,
  PROD,
  MAX,
  MIN,
  AVG,
  PRE_MUL_SUM;

  private static final int SCALAR = 2;

  ReduceOp op() {
    return switch (this) {
      case SUM -> ReduceOp.SUM;
      case PROD -> ReduceOp.PROD;
      case MAX -> ReduceOp.MAX;
      case MIN -> ReduceOp.MIN;
      case AVG -> ReduceOp.AVG;
      case PRE_MUL_SUM -> ReduceOp.preMulSum(SCALAR);
    };
  }

  /** The exact result for all ranks' elements at one index. */
  double of(DoubleStream elements, DataType type) {
    return switch (this) {
      case SUM -> elements.sum();
      case PROD -> elements.reduce(1, (a, b) -> a * b);
      case MAX -> elements.max().orElseThrow();
      case MIN -> elements.min().orElseThrow();
      case AVG -> {
        double mean = elements.average().orElseThrow();
        yield type.isFloatingPoint() ? mean : Math.floor(mean);
      }
      case PRE_MUL_SUM -> SCALAR * elements.sum();
    };
  }
}
