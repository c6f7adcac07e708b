package io.jccl.cli.text;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.TreeSet;

/** Names a set of ranks in few words. */
public final class Ranks {
  private static final int MOST_STRETCHES = 12;

  private Ranks() {}

  /** As in {@code rank 2} or {@code ranks 0, 1, 3-7}. */
  public static String name(Collection<Integer> ranks) {
    TreeSet<Integer> left = new TreeSet<>(ranks);
    String noun = left.size() == 1 ? "rank " : "ranks ";
    List<String> stretches = new ArrayList<>();
    while (!left.isEmpty() && stretches.size() < MOST_STRETCHES) {
      int first = left.removeFirst();
      int last = first;
      while (left.remove(last + 1)) {
        last++;
      }
      stretches.add(first == last ? "" + first : first + (last == first + 1 ? ", " : "-") + last);
    }
    String rest = left.isEmpty() ? "" : " and " + left.size() + " more";
    return noun + String.join(", ", stretches) + rest;
  }

  /** As in {@code 4 ranks}. */
  public static String count(int ranks) {
    return ranks + (ranks == 1 ? " rank" : " ranks");
  }
}
