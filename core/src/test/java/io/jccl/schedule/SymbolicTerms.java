package io.jccl.schedule;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Numbers the symbolic contents of blocks. Addition is commutative but not associative, so two
 * terms have the same number if and only if they would have the same bits.
 */
final class SymbolicTerms {
  /** What a block holds before anything is written to it. */
  static final int UNDEFINED = -1;

  private record TermPair(int low, int high) {}

  private record Sum(int block, BitSet ranks) {}

  private final int blocks;
  private final int inputs;
  private final Map<TermPair, Integer> numbers = new HashMap<>();
  private final List<Sum> sums = new ArrayList<>();

  SymbolicTerms(int size, int blocks) {
    this.blocks = blocks;
    inputs = size * blocks;
  }

  int input(int rank, int block) {
    return rank * blocks + block;
  }

  int add(int a, int b) {
    return numbers.computeIfAbsent(
        new TermPair(Math.min(a, b), Math.max(a, b)),
        _ -> {
          Sum first = sum(a);
          Sum second = sum(b);
          ScheduleProof.require(first.block == second.block, "adds different blocks");
          ScheduleProof.require(!first.ranks.intersects(second.ranks), "adds an input twice");
          BitSet ranks = (BitSet) first.ranks.clone();
          ranks.or(second.ranks);
          sums.add(new Sum(first.block, ranks));
          return inputs + sums.size() - 1;
        });
  }

  boolean isSumOfAll(int term, int block) {
    return term != UNDEFINED
        && sum(term).block == block
        && sum(term).ranks.cardinality() == inputs / blocks;
  }

  private Sum sum(int term) {
    if (term >= inputs) {
      return sums.get(term - inputs);
    }
    BitSet rank = new BitSet();
    rank.set(term / blocks);
    return new Sum(term % blocks, rank);
  }
}
