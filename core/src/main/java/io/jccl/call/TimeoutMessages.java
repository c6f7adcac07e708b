package io.jccl.call;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.List;

/** Formats the warning and the time-out message of a long wait, both for init and for calls. */
public final class TimeoutMessages {
  private static final int MAX_NAMED_RANKS = 32;

  private TimeoutMessages() {}

  public static String timedOut(String what, List<Integer> awaited, Duration timeout) {
    return timedOut(what, awaited, timeout, "JCCL_TIMEOUT");
  }

  /**
   * Formats the time-out message. {@code source} names the setting or method that set the limit.
   */
  public static String timedOut(
      String what, List<Integer> awaited, Duration timeout, String source) {
    return "%s waited %s%s; %s sets this limit"
        .formatted(what, seconds(timeout), forRanks(awaited), source);
  }

  public static String warning(String what, List<Integer> awaited, Timeout timeout) {
    return "%s has waited %s%s, and %s"
        .formatted(
            what,
            seconds(timeout.warningAfter()),
            forRanks(awaited),
            timeout.isLimited() ? "gives up after " + seconds(timeout.limit()) : "has no time-out");
  }

  private static String forRanks(List<Integer> awaited) {
    return awaited.isEmpty() ? "" : " for " + formatRanks(awaited);
  }

  public static String formatRanks(List<Integer> ranks) {
    if (ranks.size() > MAX_NAMED_RANKS) {
      return formatRanks(ranks.subList(0, MAX_NAMED_RANKS))
          + " and "
          + (ranks.size() - MAX_NAMED_RANKS)
          + " more";
    }
    return ranks.size() == 1 ? "rank " + ranks.getFirst() : "ranks " + ranks;
  }

  private static String seconds(Duration time) {
    return BigDecimal.valueOf(time.toNanos(), 9).stripTrailingZeros().toPlainString() + " s";
  }
}
