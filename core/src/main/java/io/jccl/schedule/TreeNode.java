package io.jccl.schedule;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A rank's parent and children in a tree of all ranks.
 *
 * @param parent {@link #NONE} at the root
 */
public record TreeNode(int parent, List<Integer> children) {
  public static final int NONE = -1;

  /**
   * The variant of a tree that joins only consecutive ranks. Its root has a branch to each side.
   */
  public static final int LINE = 2;

  /**
   * Returns a rank's node in one tree of a double binary tree. The leaves of one tree are the inner
   * nodes of the other, so with half of the data in each, every link is about as busy as in a ring.
   * In both trees the root has one child, and a parent and its child are a power of two apart.
   *
   * @param variant which tree: 0, 1 or {@link #LINE}
   */
  public static TreeNode inTree(int size, int rank, int root, int variant) {
    if (variant == LINE) {
      return onLine(size, rank, root);
    }
    // The second tree is the first one rotated by one rank. That makes the root a leaf at position
    // 1, from where it is moved to the top.
    int origin = root - variant;
    int position = Math.floorMod(rank - origin, size);
    if (variant == 1 && rank == root) {
      return new TreeNode(NONE, size == 1 ? List.of() : List.of(Math.floorMod(origin, size)));
    }
    List<Integer> children = new ArrayList<>();
    for (int child : childrenOf(position, size)) {
      if (child != variant) {
        children.add(Math.floorMod(origin + child, size));
      }
    }
    int top = variant == 0 ? NONE : root;
    int parent = position == 0 ? top : Math.floorMod(origin + parentOf(position, size), size);
    return new TreeNode(parent, List.copyOf(children));
  }

  /** Returns the root of a tree for a collective that has none. */
  public static int defaultRoot(int size, int variant) {
    return variant == LINE ? size / 2 : 0;
  }

  private static TreeNode onLine(int size, int rank, int root) {
    int parent = rank == root ? NONE : rank + Integer.signum(root - rank);
    return new TreeNode(
        parent,
        IntStream.of(rank + 1, rank - 1)
            .filter(child -> child >= 0 && child < size && child != parent)
            .boxed()
            .toList());
  }

  /** Returns a rank's node in a chain, which is a ring that is cut open before the root. */
  static TreeNode inChain(int size, int rank, int root) {
    int next = (rank + 1) % size;
    return new TreeNode(
        rank == root ? NONE : Math.floorMod(rank - 1, size),
        next == root ? List.of() : List.of(next));
  }

  /** Returns a rank's node in a star, where all other ranks are children of the root. */
  static TreeNode inStar(int size, int rank, int root) {
    return rank == root
        ? new TreeNode(NONE, IntStream.range(1, size).mapToObj(i -> (root + i) % size).toList())
        : new TreeNode(root, List.of());
  }

  boolean isRoot() {
    return parent == NONE;
  }

  /** Positions are numbered from left to right, so a position's lowest set bit gives its height. */
  private static int parentOf(int position, int size) {
    int lowBit = Integer.lowestOneBit(position);
    boolean isLeftChild = (position & 2 * lowBit) == 0 && position + lowBit < size;
    return isLeftChild ? position + lowBit : position - lowBit;
  }

  /** The shallower subtree comes first, because its sum is ready sooner. */
  private static List<Integer> childrenOf(int position, int size) {
    List<Integer> children = new ArrayList<>();
    int left = Integer.lowestOneBit(position) / 2;
    int maxRight = Integer.highestOneBit(size - 1 - position);
    int right = position == 0 ? maxRight : Math.min(left, maxRight);
    if (right > 0) {
      children.add(position + right);
    }
    if (left > 0) {
      children.add(position - left);
    }
    return children;
  }
}
