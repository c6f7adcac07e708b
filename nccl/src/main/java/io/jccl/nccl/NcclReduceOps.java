package io.jccl.nccl;

import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.cuda.NcclInterop;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/**
 * Resolves an {@code ncclRedOp_t}: a built-in operation, or one that was created for this
 * communicator.
 */
final class NcclReduceOps {
  private static final ReduceOp[] BUILT_IN = {
    ReduceOp.SUM, ReduceOp.PROD, ReduceOp.MAX, ReduceOp.MIN, ReduceOp.AVG
  };

  private static final int SCALAR_DEVICE = 0;
  private static final int SCALAR_HOST_IMMEDIATE = 1;

  /** All communicators share this counter, so that none accepts another's operation. */
  private static final AtomicInteger CREATED_COUNT = new AtomicInteger();

  private record PreMulSum(DataType type, Supplier<ReduceOp> op) {}

  private final Map<Integer, PreMulSum> created = new ConcurrentHashMap<>();
  private final boolean hasGpu;

  NcclReduceOps(boolean hasGpu) {
    this.hasGpu = hasGpu;
  }

  int create(long scalar, DataType type, int residence) {
    if (residence != SCALAR_DEVICE && residence != SCALAR_HOST_IMMEDIATE) {
      throw new IllegalArgumentException("residence is " + residence + "; expected 0 or 1");
    }
    Pointers.checkNotNull(scalar, "scalar");
    Supplier<ReduceOp> op = () -> ReduceOp.preMulSum(PreMulSumScalars.read(scalar, type));
    if (residence == SCALAR_HOST_IMMEDIATE) {
      op = constant(op.get());
    } else if (hasGpu && NcclInterop.deviceOf(scalar) >= 0) {
      op = constant(NcclInterop.preMulSumAt(scalar));
    }
    int code = BUILT_IN.length + (CREATED_COUNT.getAndIncrement() & (Integer.MAX_VALUE >> 1));
    created.put(code, new PreMulSum(type, op));
    return code;
  }

  private static Supplier<ReduceOp> constant(ReduceOp op) {
    return () -> op;
  }

  ReduceOp find(int code, DataType type) {
    if (code >= 0 && code < BUILT_IN.length) {
      return BUILT_IN[code];
    }
    PreMulSum preMulSum = created.get(code);
    if (preMulSum == null) {
      throw new IllegalArgumentException(
          "op is " + code + "; expected 0 to 4, or one created for this communicator");
    }
    if (preMulSum.type != type) {
      throw new IllegalArgumentException(
          "op was created for " + preMulSum.type + ", not for " + type);
    }
    return preMulSum.op.get();
  }

  void destroy(int code) {
    if (created.remove(code) == null) {
      throw new IllegalArgumentException(
          "op is " + code + "; expected one created for this communicator, and not yet destroyed");
    }
  }
}
