package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.Area.INPUT;
import static io.jccl.schedule.BlockRange.Area.OUTPUT;
import static io.jccl.schedule.BlockRange.Area.SCRATCH;
import static io.jccl.schedule.BlockRange.NOTHING;
import static io.jccl.schedule.Move.FREE;

import io.jccl.call.CallKind;

/**
 * Collectives on any tree, as waves that run up to its root or down from it. A rank relays a wave
 * while it still arrives. Going up, it adds its children's sums to its own input, in their order.
 */
final class TreeSchedules {
  private static final BlockRange GIVEN = INPUT.block(0);
  private static final BlockRange RESULT = OUTPUT.block(0);

  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final TreeNode node;

  TreeSchedules(TreeNode node) {
    this.node = node;
  }

  /** In a chain, a wave each way tells every rank of all others, so the two need not meet. */
  Schedule alongChain(CallKind kind) {
    if (kind == CallKind.BROADCAST) {
      broadcast();
      up(NOTHING, NOTHING);
    } else {
      reduce();
      down(NOTHING, FREE);
    }
    return builder.build(1);
  }

  /** Where data goes only one way, an empty wave runs up and down beside it and never delays it. */
  Schedule throughTree(CallKind kind) {
    switch (kind) {
      case BROADCAST -> {
        broadcast();
        upAndDown(NOTHING, NOTHING);
      }
      case REDUCE -> {
        upAndDown(NOTHING, NOTHING);
        reduce();
      }
      default -> upAndDown(GIVEN, RESULT);
    }
    return builder.build(1);
  }

  /** Every rank reports to the root, which answers once it has heard from all. */
  Schedule aroundStar(CallKind kind, int size, int rank) {
    switch (kind) {
      case ALL_REDUCE -> upAndDown(GIVEN, RESULT);
      case BARRIER -> upAndDown(NOTHING, NOTHING);
      case BROADCAST, SCATTER -> {
        up(NOTHING, NOTHING);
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
        down(NOTHING, FREE);
      }
    }
    return builder.build(kind == CallKind.GATHER || kind == CallKind.SCATTER ? size : 1);
  }

  private void broadcast() {
    down(node.isRoot() ? GIVEN : RESULT, FREE);
    if (node.isRoot()) {
      builder.add(Move.copy(GIVEN, RESULT));
    }
  }

  private void reduce() {
    up(GIVEN, node.isRoot() ? RESULT : SCRATCH.block(0));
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

  /** Returns the index of the wave's last move. */
  private int up(BlockRange own, BlockRange sum) {
    int last = FREE;
    BlockRange soFar = own;
    for (int child : node.children()) {
      Move move = sum.count() == 0 ? Move.receive(child, sum) : Move.reduce(child, soFar, sum);
      last = builder.add(move.following(last));
      soFar = sum;
    }
    return node.isRoot() ? last : builder.add(Move.send(soFar, node.parent()).following(last));
  }

  private void down(BlockRange data, int follows) {
    int source =
        node.isRoot() ? follows : builder.add(Move.receive(node.parent(), data).following(follows));
    for (int child : node.children().reversed()) {
      builder.add(Move.send(data, child).following(source));
    }
  }
}
