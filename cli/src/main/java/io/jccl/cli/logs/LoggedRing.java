package io.jccl.cli.logs;

import java.util.BitSet;
import java.util.Optional;
import java.util.regex.Pattern;

/** The first ring, which rank 0 logs. In a failed init it may be all that tells the job's size. */
final class LoggedRing {
  private static final Pattern RANKS = Pattern.compile("^Channel 00(?:/\\d+)? ?: ([\\d ]+)$");

  /** Before 2.23, a longer ring is cut to this. */
  private static final int CUT = 20;

  private LoggedRing() {}

  static Optional<Integer> size(LogMessage message) {
    return message
        .find(RANKS)
        .map(ranks -> ranks.split(" ", -1))
        .filter(LoggedRing::isWhole)
        .map(r -> r.length);
  }

  private static boolean isWhole(String[] ranks) {
    BitSet seen = new BitSet();
    for (String rank : ranks) {
      if (!rank.isEmpty() && rank.length() < 5) {
        seen.set(Integer.parseInt(rank));
      }
    }
    return ranks.length != CUT && seen.nextClearBit(0) == ranks.length;
  }
}
