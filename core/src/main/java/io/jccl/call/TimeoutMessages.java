package io.jccl.call;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.List;

/** Formats the warning and the time-out message of a long wait, both for init and for calls. */
public final class TimeoutMessages {
  private static final int MOST_NAMED = 32;

  private TimeoutMessages() {}

  public static String overrun(String what, List<Integer> awaited, Duration timeout) {
    return overrun(what, awaited, timeout, "JCCL_TIMEOUT");
  }

  /**
   * Formats the time-out message. {@code source} names the setting or method that set the limit.
   */
  public static String overrun(
      String what, List<Integer> awaited, Duration timeout, String source) {
    return "%s waited %s%s; %s sets this limit"
        .formatted(what, seconds(timeout), forWhom(awaited), source);
  }

  public static String warning(String what, List<Integer> awaited, Timeout timeout) {
    return "%s has waited %s%s, and %s"
        .formatted(
            what,
            seconds(timeout.warningAfter()),
            forWhom(awaited),
            timeout.isLimited() ? "gives up after " + seconds(timeout.limit()) : "has no time-out");
  }

  private static String forWhom(List<Integer> awaited) {
    return awaited.isEmpty() ? "" : " for " + names(awaited);
  }

  public static String names(List<Integer> ranks) {
    if (ranks.size() > MOST_NAMED) {
      return names(ranks.subList(0, MOST_NAMED)) + " and " + (ranks.size() - MOST_NAMED) + " more";
    }
    return ranks.size() == 1 ? "rank " + ranks.getFirst() : "ranks " + ranks;
  }

  private static String seconds(Duration time) {
    return BigDecimal.valueOf(time.toNanos(), 9).stripTrailingZeros().toPlainString() + " s";
  }
}
