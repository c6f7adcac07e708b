package io.jccl.cli.text;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.List;

/** Formats a set of ranks compactly. */
public final class RankNames {
  private static final int MOST_STRETCHES = 12;

  private RankNames() {}

  /** Formats ranks as in {@code rank 2} or {@code ranks 0, 1, 3-7}. */
  public static String name(Collection<Integer> ranks) {
    BitSet set = new BitSet();
    ranks.forEach(set::set);
    return name(set);
  }

  public static String name(BitSet ranks) {
    int left = ranks.cardinality();
    String noun = left == 1 ? "rank " : "ranks ";
    List<String> stretches = new ArrayList<>();
    for (int last = -1; left > 0 && stretches.size() < MOST_STRETCHES; ) {
      int first = ranks.nextSetBit(last + 1);
      last = ranks.nextClearBit(first) - 1;
      left -= last + 1 - first;
      stretches.add(first == last ? "" + first : first + (last == first + 1 ? ", " : "-") + last);
    }
    return noun + String.join(", ", stretches) + (left == 0 ? "" : " and " + left + " more");
  }

  /** Returns the ranks of a communicator that are not in {@code ranks}. */
  public static BitSet others(BitSet ranks, int size) {
    BitSet others = new BitSet();
    others.set(0, size);
    others.andNot(ranks);
    return others;
  }

  /** Formats a count as in {@code 4 ranks}. */
  public static String count(int ranks) {
    return Units.count(ranks, "rank");
  }
}
