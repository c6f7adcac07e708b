package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Move;
import io.jccl.schedule.Move.MoveKind;
import io.jccl.schedule.TreeNode;
import java.util.function.ToIntFunction;

/**
 * Gives the moves of a schedule their {@linkplain Timing lags}. In a tree, a chain and a pairwise
 * exchange, every message is received one iteration after it was sent. So no rank waits for a round
 * trip, and both ends of a FIFO see its messages in the same order. The other algorithms keep all
 * links busy in each round, and have no lags.
 */
final class PipelineLags {
  private PipelineLags() {}

  /** The arguments are those of {@link Algorithm#schedule}. Lags may be negative. */
  static ToIntFunction<Move> of(
      Algorithm algorithm, CallKind kind, int size, int rank, int root, int variant) {
    if (algorithm == Algorithm.PAIRWISE) {
      return move -> move.kind() == MoveKind.RECEIVE ? 1 : 0;
    } else if (algorithm == Algorithm.RING && kind.hasRoot()) {
      int depth = Math.floorMod(rank - root, size);
      int parent = depth == 0 ? TreeNode.NONE : Math.floorMod(rank - 1, size);
      return move -> goesUp(move, parent) ? size - 1 - depth : depth;
    } else if (algorithm == Algorithm.TREE) {
      return inTree(
          kind, size, rank, kind.hasRoot() ? root : TreeNode.defaultRoot(size, variant), variant);
    }
    return _ -> 0;
  }

  private static ToIntFunction<Move> inTree(
      CallKind kind, int size, int rank, int root, int variant) {
    int parent = TreeNode.inTree(size, rank, root, variant).parent();
    int depth = depthOf(size, rank, root, variant);
    int height =
        variant == TreeNode.LINE ? size : Integer.SIZE - Integer.numberOfLeadingZeros(size);
    return move -> {
      if (goesUp(move, parent)) {
        return height - depth;
      }
      boolean followsUpwardPass = kind != CallKind.BROADCAST || move.range().count() == 0;
      return followsUpwardPass ? height + depth : depth;
    };
  }

  private static int depthOf(int size, int rank, int root, int variant) {
    int parent = TreeNode.inTree(size, rank, root, variant).parent();
    return parent == TreeNode.NONE ? 0 : 1 + depthOf(size, parent, root, variant);
  }

  private static boolean goesUp(Move move, int parent) {
    return (move.kind() == MoveKind.SEND) == (move.peer() == parent);
  }
}
