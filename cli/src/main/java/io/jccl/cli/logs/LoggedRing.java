package io.jccl.cli.logs;

import java.util.BitSet;
import java.util.Optional;
import java.util.regex.Pattern;

/**
 * Derives the job's size from the first ring, which rank 0 logs. After a failed init, the log may
 * have no other evidence of the size.
 */
final class LoggedRing {
  private static final Pattern RANKS = Pattern.compile("^Channel 00(?:/\\d+)? ?: ([\\d ]+)$");

  /** NCCL before 2.23 logs only this many ranks of a longer ring. */
  private static final int TRUNCATED_LENGTH = 20;

  private LoggedRing() {}

  static Optional<Integer> size(LogMessage message) {
    return message
        .find(RANKS)
        .map(ranks -> ranks.split(" ", -1))
        .filter(LoggedRing::isComplete)
        .map(r -> r.length);
  }

  private static boolean isComplete(String[] ranks) {
    BitSet seen = new BitSet();
    for (String rank : ranks) {
      if (!rank.isEmpty() && rank.length() < 5) {
        seen.set(Integer.parseInt(rank));
      }
    }
    return ranks.length != TRUNCATED_LENGTH && seen.nextClearBit(0) == ranks.length;
  }
}
