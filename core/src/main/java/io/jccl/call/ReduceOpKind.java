package io.jccl.call;

import io.jccl.ReduceOp;

/**
 * A {@link ReduceOp} without its scalar. The ranks must agree on the kind, while their scalars may
 * differ.
 */
public enum ReduceOpKind {
  SUM,
  PROD,
  MAX,
  MIN,
  AVG,
  PRE_MUL_SUM;

  @SuppressWarnings("ReferenceEquality") // the named operations are singletons
  public static ReduceOpKind of(ReduceOp op) {
    if (op == ReduceOp.SUM) {
      return SUM;
    } else if (op == ReduceOp.AVG) {
      return AVG;
    } else if (op == ReduceOp.MAX) {
      return MAX;
    } else if (op == ReduceOp.MIN) {
      return MIN;
    }
    return op == ReduceOp.PROD ? PROD : PRE_MUL_SUM;
  }
}
