package io.jccl.nccl;

import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.Kind;
import io.jccl.call.Op;
import io.jccl.call.Signature;
import java.util.HashMap;
import java.util.Map;

/**
 * The collectives with a count of 0 that a communicator has dropped since its last real one.
 *
 * <p>NCCL drops them, so some ranks may not make them at all. But a peer may also have had elements
 * in its call, which would then be paired with this rank's next one. That can only go unnoticed if
 * the two are alike, so in that case the empty calls are made after all.
 */
final class EmptyCalls {
  /** Ranks are compared by how many they have dropped modulo this, which bounds the cost. */
  private static final int MOST_MADE = 16;

  private final Map<Long, Long> dropped = new HashMap<>();

  void drop(Kind kind, DataType type, ReduceOp op, int root) {
    dropped.merge(key(kind, type, op, root), 1L, Long::sum);
  }

  /** How many empty calls of the same sort must be made before a real collective. */
  int takeBefore(Kind kind, DataType type, ReduceOp op, int root) {
    if (dropped.isEmpty()) {
      return 0;
    }
    Long alike = dropped.get(key(kind, type, op, root));
    dropped.clear();
    return alike == null ? 0 : (int) ((alike - 1) % MOST_MADE) + 1;
  }

  private static long key(Kind kind, DataType type, ReduceOp op, int root) {
    return Signature.of(0, kind, type, Op.of(op), root, false);
  }
}
