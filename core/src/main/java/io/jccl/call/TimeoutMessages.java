package io.jccl.call;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.List;

/** Words the warning and the error of a long wait, for init and for calls alike. */
public final class TimeoutMessages {
  private static final int MOST_NAMED = 32;

  private TimeoutMessages() {}

  public static String overrun(String what, List<Integer> awaited, Duration timeout) {
    return overrun(what, awaited, timeout, "JCCL_TIMEOUT");
  }

  /** {@code source} names what has set the limit. */
  public static String overrun(String what, List<Integer> awaited, Duration timeout, String source) {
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
