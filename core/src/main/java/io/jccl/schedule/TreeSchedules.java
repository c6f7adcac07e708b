package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;
import static io.jccl.schedule.BlockRange.EMPTY;
import static io.jccl.schedule.Move.NO_DEPENDENCY;

import io.jccl.call.CallKind;

/**
 * Builds collectives on any tree, from passes that run up to its root or down from it. A rank
 * relays data while it is still arriving. On the way up, it adds its children's sums to its own
 * input, in the order of the children.
 */
final class TreeSchedules {
  private static final BlockRange SOURCE = INPUT.block(0);
  private static final BlockRange RESULT = OUTPUT.block(0);

  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final TreeNode node;

  TreeSchedules(TreeNode node) {
    this.node = node;
  }

  /**
   * Builds a broadcast or reduce on a chain. One pass in each direction lets every rank hear from
   * all others, so neither pass has to wait for the other.
   */
  Schedule onChain(CallKind kind) {
    if (kind == CallKind.BROADCAST) {
      broadcast();
      up(EMPTY, EMPTY);
    } else {
      reduce();
      down(EMPTY, NO_DEPENDENCY);
    }
    return builder.build(1);
  }

  /**
   * Builds a collective on a binary tree. Where the data goes in only one direction, empty messages
   * travel up and down beside it, and never delay it.
   */
  Schedule onTree(CallKind kind) {
    switch (kind) {
      case BROADCAST -> {
        broadcast();
        upAndDown(EMPTY, EMPTY);
      }
      case REDUCE -> {
        upAndDown(EMPTY, EMPTY);
        reduce();
      }
      default -> upAndDown(SOURCE, RESULT);
    }
    return builder.build(1);
  }

  /**
   * Builds a collective on a star. Every rank sends to the root, which answers once it has heard
   * from all.
   */
  Schedule onStar(CallKind kind, int size, int rank) {
    switch (kind) {
      case ALL_REDUCE -> upAndDown(SOURCE, RESULT);
      case BARRIER -> upAndDown(EMPTY, EMPTY);
      case BROADCAST, SCATTER -> {
        up(EMPTY, EMPTY);
        builder.endStep();
        if (kind == CallKind.BROADCAST) {
          broadcast();
        } else {
          scatter(rank);
        }
      }
      default -> {
        if (kind == CallKind.REDUCE) {
          reduce();
        } else {
          gather(rank);
        }
        builder.endStep();
        down(EMPTY, NO_DEPENDENCY);
      }
    }
    return builder.build(kind == CallKind.GATHER || kind == CallKind.SCATTER ? size : 1);
  }

  private void broadcast() {
    down(node.isRoot() ? SOURCE : RESULT, NO_DEPENDENCY);
    if (node.isRoot()) {
      builder.add(Move.copy(SOURCE, RESULT));
    }
  }

  private void reduce() {
    up(SOURCE, node.isRoot() ? RESULT : SCRATCH.block(0));
  }

  private void scatter(int rank) {
    node.children().forEach(child -> builder.add(Move.send(INPUT.block(child), child)));
    builder.add(
        node.isRoot()
            ? Move.copy(INPUT.block(rank), OUTPUT.block(rank))
            : Move.receive(node.parent(), OUTPUT.block(rank)));
  }

  private void gather(int rank) {
    node.children().forEach(child -> builder.add(Move.receive(child, OUTPUT.block(child))));
    builder.add(
        node.isRoot()
            ? Move.copy(INPUT.block(rank), OUTPUT.block(rank))
            : Move.send(INPUT.block(rank), node.parent()));
  }

  private void upAndDown(BlockRange own, BlockRange result) {
    down(result, up(own, result));
  }

  /** Adds the pass towards the root, and returns the index of its last move. */
  private int up(BlockRange own, BlockRange sum) {
    int last = NO_DEPENDENCY;
    BlockRange partialSum = own;
    for (int child : node.children()) {
      Move move = sum.count() == 0 ? Move.receive(child, sum) : Move.reduce(child, partialSum, sum);
      last = builder.add(move.following(last));
      partialSum = sum;
    }
    return node.isRoot() ? last : builder.add(Move.send(partialSum, node.parent()).following(last));
  }

  private void down(BlockRange data, int follows) {
    int source =
        node.isRoot() ? follows : builder.add(Move.receive(node.parent(), data).following(follows));
    for (int child : node.children().reversed()) {
      builder.add(Move.send(data, child).following(source));
    }
  }
}
