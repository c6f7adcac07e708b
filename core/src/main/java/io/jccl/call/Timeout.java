package io.jccl.call;

import io.jccl.settings.Settings;
import java.time.Duration;

/**
 * The limit on how long a call may wait without making progress. A shorter time-out sorts first.
 *
 * @param limit the limit, or {@link Settings#NO_TIMEOUT} if there is none
 * @param warns whether a long wait is reported on standard error
 */
public record Timeout(Duration limit, boolean warns) implements Comparable<Timeout> {
  /** The time-out of a call that is expected to wait. It has no limit and gives no warning. */
  public static final Timeout UNLIMITED = new Timeout(Settings.NO_TIMEOUT, false);

  private static final Duration MAX_WARNING_DELAY = Duration.ofSeconds(30);

  /** Returns a time-out that warns of long waits, as the one from {@code JCCL_TIMEOUT} does. */
  public static Timeout of(Duration limit) {
    return new Timeout(limit, true);
  }

  /** Decodes the result of {@link #toNanos}. */
  public static Timeout ofNanos(long nanos) {
    return nanos == UNLIMITED.toNanos() ? UNLIMITED : of(Duration.ofNanos(nanos));
  }

  /** Encodes the time-out in one word, for a kernel. {@link #UNLIMITED} has the largest value. */
  public long toNanos() {
    return limit.toNanos() + (warns ? 0 : 1);
  }

  public boolean isLimited() {
    return limit.compareTo(Settings.NO_TIMEOUT) < 0;
  }

  public Duration warningAfter() {
    Duration half = Duration.ofNanos(limit.toNanos() / 2); // dividedBy would load BigDecimal
    return !warns ? limit : half.compareTo(MAX_WARNING_DELAY) < 0 ? half : MAX_WARNING_DELAY;
  }

  @Override
  public int compareTo(Timeout other) {
    return Long.compare(toNanos(), other.toNanos());
  }
}
