package io.jccl.cli.text;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.List;

/** Formats a set of ranks compactly. */
public final class RankNames {
  private static final int MAX_RANGES = 12;

  private RankNames() {}

  /** Formats ranks as in {@code rank 2} or {@code ranks 0, 1, 3-7}. */
  public static String name(Collection<Integer> ranks) {
    BitSet set = new BitSet();
    ranks.forEach(set::set);
    return name(set);
  }

  public static String name(BitSet ranks) {
    int remaining = ranks.cardinality();
    String noun = remaining == 1 ? "rank " : "ranks ";
    List<String> ranges = new ArrayList<>();
    for (int last = -1; remaining > 0 && ranges.size() < MAX_RANGES; ) {
      int first = ranks.nextSetBit(last + 1);
      last = ranks.nextClearBit(first) - 1;
      remaining -= last + 1 - first;
      ranges.add(first == last ? "" + first : first + (last == first + 1 ? ", " : "-") + last);
    }
    return noun + String.join(", ", ranges) + (remaining == 0 ? "" : " and " + remaining + " more");
  }

  /** Returns the ranks of a communicator that are not in {@code ranks}. */
  public static BitSet complement(BitSet ranks, int size) {
    BitSet complement = new BitSet();
    complement.set(0, size);
    complement.andNot(ranks);
    return complement;
  }

  /** Formats a count as in {@code 4 ranks}. */
  public static String count(int ranks) {
    return Units.count(ranks, "rank");
  }
}
