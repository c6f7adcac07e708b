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
  private static final AtomicInteger CREATED = new AtomicInteger();

  private record Scaled(DataType type, Supplier<ReduceOp> op) {}

  private final Map<Integer, Scaled> created = new ConcurrentHashMap<>();
  private final boolean hasGpu;

  NcclReduceOps(boolean hasGpu) {
    this.hasGpu = hasGpu;
  }

  int create(long scalar, DataType type, int residence) {
    if (residence != SCALAR_DEVICE && residence != SCALAR_HOST_IMMEDIATE) {
      throw new IllegalArgumentException("residence is " + residence + "; expected 0 or 1");
    }
    Pointers.present(scalar, "scalar");
    Supplier<ReduceOp> op = () -> ReduceOp.preMulSum(PreMulSumScalars.read(scalar, type));
    if (residence == SCALAR_HOST_IMMEDIATE) {
      op = always(op.get());
    } else if (hasGpu && NcclMemory.deviceOf(scalar) >= 0) {
      op = always(NcclInterop.preMulSumAt(scalar));
    }
    int code = BUILT_IN.length + (CREATED.getAndIncrement() & (Integer.MAX_VALUE >> 1));
    created.put(code, new Scaled(type, op));
    return code;
  }

  private static Supplier<ReduceOp> always(ReduceOp op) {
    return () -> op;
  }

  ReduceOp find(int code, DataType type) {
    if (code >= 0 && code < BUILT_IN.length) {
      return BUILT_IN[code];
    }
    Scaled scaled = created.get(code);
    if (scaled == null) {
      throw new IllegalArgumentException(
          "op is " + code + "; expected 0 to 4, or one created for this communicator");
    }
    if (scaled.type != type) {
      throw new IllegalArgumentException("op was created for " + scaled.type + ", not for " + type);
    }
    return scaled.op.get();
  }

  void destroy(int code) {
    if (created.remove(code) == null) {
      throw new IllegalArgumentException(
          "op is " + code + "; expected one created for this communicator, and not yet destroyed");
    }
  }
}
