package io.jccl.call;

import io.jccl.settings.Settings;
import java.time.Duration;

/**
 * How long a call may wait while nothing moves. The shorter of two comes first.
 *
 * @param limit {@link Settings#NO_TIMEOUT} if there is none
 * @param warns whether a long wait is reported on standard error
 */
public record Timeout(Duration limit, boolean warns) implements Comparable<Timeout> {
  /** For a call that is expected to wait: it has no limit and no warning. */
  public static final Timeout IDLE = new Timeout(Settings.NO_TIMEOUT, false);

  private static final Duration LATEST_WARNING = Duration.ofSeconds(30);

  /** The time-out of a communicator, as its setting gives it. */
  public static Timeout of(Duration limit) {
    return new Timeout(limit, true);
  }

  /** The reverse of {@link #toNanos}. */
  public static Timeout ofNanos(long nanos) {
    return nanos == IDLE.toNanos() ? IDLE : of(Duration.ofNanos(nanos));
  }

  /** The time-out in one word, for a kernel. {@link #IDLE} is the longest. */
  public long toNanos() {
    return limit.toNanos() + (warns ? 0 : 1);
  }

  public boolean isLimited() {
    return limit.compareTo(Settings.NO_TIMEOUT) < 0;
  }

  public Duration warningAfter() {
    Duration half = limit.dividedBy(2);
    return !warns ? limit : half.compareTo(LATEST_WARNING) < 0 ? half : LATEST_WARNING;
  }

  @Override
  public int compareTo(Timeout other) {
    return Long.compare(toNanos(), other.toNanos());
  }
}
