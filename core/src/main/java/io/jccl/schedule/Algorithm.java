package io.jccl.schedule;

import static io.jccl.call.CallKind.ALL_GATHER;
import static io.jccl.call.CallKind.ALL_REDUCE;
import static io.jccl.call.CallKind.ALL_TO_ALL;
import static io.jccl.call.CallKind.BARRIER;
import static io.jccl.call.CallKind.BROADCAST;
import static io.jccl.call.CallKind.GATHER;
import static io.jccl.call.CallKind.REDUCE;
import static io.jccl.call.CallKind.REDUCE_SCATTER;
import static io.jccl.call.CallKind.SCATTER;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.BufferArea;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * The algorithms for a collective among ranks that communicate by messages on links. Except for
 * {@link #STAR} and {@link #PAIRWISE}, they only use peers that are a power of two away, and so
 * share their connections.
 */
public enum Algorithm {
  /**
   * Sends the fewest bytes, but takes a hop per rank. With a root, the ring is cut into a chain.
   */
  RING(ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER, BROADCAST, REDUCE),
  /** A double binary tree, whose two trees are used by alternate channels. */
  TREE(ALL_REDUCE, BROADCAST, REDUCE),
  /** Takes one round for each doubling of the ranks, at the price of more bytes. */
  DOUBLING(ALL_REDUCE, BROADCAST, REDUCE, GATHER, SCATTER, ALL_TO_ALL, BARRIER),
  /** A reduce-scatter by recursive halving, and an all-gather by recursive doubling. */
  HALVING(ALL_REDUCE),
  /**
   * Either half of {@link #HALVING}, under the name of NCCL's logarithmic algorithm for these
   * collectives.
   */
  PAT(REDUCE_SCATTER, ALL_GATHER),
  /** Takes two hops: from every rank to the root, and back. */
  STAR(ALL_REDUCE, BROADCAST, REDUCE, GATHER, SCATTER, BARRIER),
  /** Takes one hop: from every rank to every other. */
  PAIRWISE(ALL_TO_ALL);

  private final int supportedKinds;

  Algorithm(CallKind... kinds) {
    int bits = 0;
    for (CallKind kind : kinds) {
      bits |= bit(kind);
    }
    supportedKinds = bits;
  }

  /** Returns the algorithms that support a collective. */
  public static List<Algorithm> supporting(CallKind kind) {
    List<Algorithm> algorithms = new ArrayList<>();
    for (Algorithm algorithm : values()) {
      if (algorithm.supports(kind)) {
        algorithms.add(algorithm);
      }
    }
    return algorithms;
  }

  /** Whether its schedules are those of {@link RecursiveHalving}. */
  public boolean isRecursiveHalving() {
    return this == HALVING || this == PAT;
  }

  public boolean supports(CallKind kind) {
    return (supportedKinds & bit(kind)) != 0;
  }

  /**
   * Builds one rank's steps.
   *
   * @param root ignored if the collective has none
   * @param variant which of {@link #TREE}'s {@linkplain TreeNode#inTree trees}; 0 or 1 for the
   *     others
   */
  public Schedule schedule(CallKind kind, int size, int rank, int root, int variant) {
    if (!supports(kind)) {
      throw new IllegalArgumentException(this + " has no schedule for " + kind);
    }
    if (size == 1) {
      return singleRank(kind);
    }
    int effectiveRoot = kind.hasRoot() ? root : TreeNode.defaultRoot(size, variant);
    return switch (this) {
      case RING ->
          kind.hasRoot()
              ? new TreeSchedules(TreeNode.inChain(size, rank, effectiveRoot)).onChain(kind)
              : new RingSchedules(size, rank).schedule(kind);
      case TREE ->
          new TreeSchedules(TreeNode.inTree(size, rank, effectiveRoot, variant)).onTree(kind);
      case DOUBLING ->
          switch (kind) {
            case ALL_REDUCE -> RecursiveDoubling.allReduce(size, rank);
            case ALL_TO_ALL -> AllToAllSchedules.bruck(size, rank);
            default -> new BinomialSchedules(kind, size, rank, effectiveRoot).schedule();
          };
      case HALVING, PAT -> RecursiveHalving.schedule(kind, size, rank, size);
      case STAR ->
          new TreeSchedules(TreeNode.inStar(size, rank, effectiveRoot)).onStar(kind, size, rank);
      case PAIRWISE -> AllToAllSchedules.pairwise(size, rank);
    };
  }

  /** Returns the name as NCCL would spell it. */
  @Override
  public String toString() {
    return this == PAT ? name() : name().charAt(0) + name().substring(1).toLowerCase(Locale.ROOT);
  }

  private static Schedule singleRank(CallKind kind) {
    ScheduleBuilder builder = new ScheduleBuilder();
    if (kind != BARRIER) {
      builder.add(Move.copy(BufferArea.INPUT.block(0), BufferArea.OUTPUT.block(0)));
    }
    return builder.build(1);
  }

  private static int bit(CallKind kind) {
    return 1 << kind.ordinal();
  }
}
