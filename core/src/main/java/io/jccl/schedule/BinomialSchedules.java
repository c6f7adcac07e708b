package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.Area.INPUT;
import static io.jccl.schedule.BlockRange.Area.OUTPUT;
import static io.jccl.schedule.BlockRange.Area.SCRATCH;
import static io.jccl.schedule.BlockRange.NOTHING;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.Area;

/**
 * Builds the rooted collectives on a binomial tree, and the barrier. The tree's edges are a subset
 * of a {@link Butterfly}'s. The butterfly's other edges carry empty messages, so that every rank
 * hears from all others without any extra round.
 */
final class BinomialSchedules {
  private final ScheduleBuilder builder = new ScheduleBuilder();
  private final CallKind kind;
  private final Butterfly rounds;
  private final int size;
  private final int rank;
  private final int place;
  private final boolean hasParts;

  BinomialSchedules(CallKind kind, int size, int rank, int root) {
    this.kind = kind;
    this.rounds = new Butterfly(size, rank);
    this.size = size;
    this.rank = rank;
    place = rounds.over(root);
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
    Area held = place == 0 ? INPUT : hasParts && !isLeaf() ? SCRATCH : OUTPUT;
    for (int distance = rounds.widest(); distance > 0; distance /= 2) {
      int above = rounds.above(distance);
      BlockRange out = hasChild(distance) ? subtree(held, above, place + distance) : NOTHING;
      BlockRange in = hasParent(distance) ? subtree(held, rank, place) : NOTHING;
      builder.add(Move.send(out, above));
      builder.add(Move.receive(rounds.below(distance), in));
      // A rank with children has received its data in an earlier round, so it can copy now.
      if (distance == 1 && held != OUTPUT && kind != CallKind.BARRIER) {
        builder.add(Move.copy(own(held), own(OUTPUT)));
      }
      builder.endStep();
    }
  }

  private void towardsRoot() {
    Area held = isLeaf() ? INPUT : place == 0 ? OUTPUT : SCRATCH;
    if (hasParts && !isLeaf()) {
      builder.add(Move.copy(own(INPUT), own(held)));
    }
    for (int distance = 1; distance < size; distance *= 2) {
      int above = rounds.above(distance);
      BlockRange out = hasParent(distance) ? subtree(held, rank, place) : NOTHING;
      BlockRange in = hasChild(distance) ? subtree(held, above, place + distance) : NOTHING;
      builder.add(Move.send(out, rounds.below(distance)));
      builder.add(
          hasChild(distance) && !hasParts
              ? Move.reduce(above, own(distance == 1 ? INPUT : held), in)
              : Move.receive(above, in));
      builder.endStep();
    }
  }

  private boolean isLeaf() {
    return !hasChild(1);
  }

  private boolean hasChild(int distance) {
    return place % (2 * distance) == 0 && place + distance < size;
  }

  private boolean hasParent(int distance) {
    return Integer.lowestOneBit(place) == distance;
  }

  private BlockRange own(Area area) {
    return area.block(hasParts ? rank : 0);
  }

  /** Returns the blocks that pass between a rank and its parent. */
  private BlockRange subtree(Area area, int member, int memberPlace) {
    if (!hasParts) {
      return kind == CallKind.BARRIER ? NOTHING : area.block(0);
    }
    int reach = Integer.lowestOneBit(memberPlace);
    return area.blocks(rounds.firstOfGroup(member, reach), Math.min(reach, size - memberPlace));
  }
}
