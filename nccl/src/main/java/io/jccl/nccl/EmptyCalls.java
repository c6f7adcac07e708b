package io.jccl.nccl;

import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import java.util.HashMap;
import java.util.Map;

/**
 * Counts the collectives with a count of 0 that a communicator has dropped since its last non-empty
 * one.
 *
 * <p>NCCL drops empty collectives, so some ranks may not make them at all. But a peer may instead
 * have passed a count above 0, and its call would then be paired with this rank's next one. That
 * can only go unnoticed if the two calls have the same kind, type, op and root, so in that case the
 * ranks compare how many calls they have dropped.
 */
final class EmptyCalls {
  private final Map<Long, Long> dropped = new HashMap<>();

  void drop(CallKind kind, DataType type, ReduceOp op, int root) {
    dropped.merge(key(kind, type, op, root), 1L, Long::sum);
  }

  /**
   * Returns how many dropped calls match the non-empty collective that follows them, and resets all
   * counts.
   */
  long takeBefore(CallKind kind, DataType type, ReduceOp op, int root) {
    if (dropped.isEmpty()) {
      return 0;
    }
    long matching = dropped.getOrDefault(key(kind, type, op, root), 0L);
    dropped.clear();
    return matching;
  }

  private static long key(CallKind kind, DataType type, ReduceOp op, int root) {
    return CallSignature.of(0, kind, type, ReduceOpKind.of(op), root, false);
  }
}
