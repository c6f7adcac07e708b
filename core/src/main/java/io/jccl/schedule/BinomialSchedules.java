package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;
import static io.jccl.schedule.BlockRange.EMPTY;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.BufferArea;

/**
 * Builds the rooted collectives on a binomial tree, and the barrier. The tree's edges are a subset
 * of a {@link Butterfly}'s. The butterfly's other edges carry empty messages, so that every rank
 * hears from all others without any extra round.
 */
final class BinomialSchedules {
  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final CallKind kind;
  private final Butterfly butterfly;
  private final int size;
  private final int rank;
  private final int relativeRank;
  private final boolean hasParts;

  BinomialSchedules(CallKind kind, int size, int rank, int root) {
    this.kind = kind;
    this.butterfly = new Butterfly(size, rank);
    this.size = size;
    this.rank = rank;
    relativeRank = butterfly.distanceFrom(root);
    hasParts = kind == CallKind.GATHER || kind == CallKind.SCATTER;
  }

  Schedule schedule() {
    if (kind == CallKind.REDUCE || kind == CallKind.GATHER) {
      towardsRoot();
    } else {
      awayFromRoot();
    }
    return builder.build(hasParts ? size : 1);
  }

  private void awayFromRoot() {
    BufferArea dataArea = relativeRank == 0 ? INPUT : hasParts && !isLeaf() ? SCRATCH : OUTPUT;
    for (int distance = butterfly.maxDistance(); distance > 0; distance /= 2) {
      int above = butterfly.above(distance);
      BlockRange out =
          hasChild(distance) ? subtree(dataArea, above, relativeRank + distance) : EMPTY;
      BlockRange in = hasParent(distance) ? subtree(dataArea, rank, relativeRank) : EMPTY;
      builder.add(Move.send(out, above));
      builder.add(Move.receive(butterfly.below(distance), in));
      // A rank with children has received its data in an earlier round, so it can copy now.
      if (distance == 1 && dataArea != OUTPUT && kind != CallKind.BARRIER) {
        builder.add(Move.copy(ownBlock(dataArea), ownBlock(OUTPUT)));
      }
      builder.endStep();
    }
  }

  private void towardsRoot() {
    BufferArea dataArea = isLeaf() ? INPUT : relativeRank == 0 ? OUTPUT : SCRATCH;
    if (hasParts && !isLeaf()) {
      builder.add(Move.copy(ownBlock(INPUT), ownBlock(dataArea)));
    }
    for (int distance = 1; distance < size; distance *= 2) {
      int above = butterfly.above(distance);
      BlockRange out = hasParent(distance) ? subtree(dataArea, rank, relativeRank) : EMPTY;
      BlockRange in =
          hasChild(distance) ? subtree(dataArea, above, relativeRank + distance) : EMPTY;
      builder.add(Move.send(out, butterfly.below(distance)));
      builder.add(
          hasChild(distance) && !hasParts
              ? Move.reduce(above, ownBlock(distance == 1 ? INPUT : dataArea), in)
              : Move.receive(above, in));
      builder.endStep();
    }
  }

  private boolean isLeaf() {
    return !hasChild(1);
  }

  private boolean hasChild(int distance) {
    return relativeRank % (2 * distance) == 0 && relativeRank + distance < size;
  }

  private boolean hasParent(int distance) {
    return Integer.lowestOneBit(relativeRank) == distance;
  }

  private BlockRange ownBlock(BufferArea area) {
    return area.block(hasParts ? rank : 0);
  }

  /** Returns the blocks that pass between a rank and its parent. */
  private BlockRange subtree(BufferArea area, int member, int memberRelativeRank) {
    if (!hasParts) {
      return kind == CallKind.BARRIER ? EMPTY : area.block(0);
    }
    int subtreeSize = Integer.lowestOneBit(memberRelativeRank);
    return area.blocks(
        butterfly.firstOfGroup(member, subtreeSize),
        Math.min(subtreeSize, size - memberRelativeRank));
  }
}
