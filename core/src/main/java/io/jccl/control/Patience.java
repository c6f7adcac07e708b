package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.Timeout;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;

/** Ends the waiting of an init: at the time-out, on an interrupt, or when its parent fails. */
public final class Patience {
  private static final long DEFERENCE_NANOS = 1_000_000_000;
  private static final int MOST_NAMED = 32;

  private final long start = System.nanoTime();
  private final Duration timeout;
  private final Runnable checkParent;
  private boolean warned;

  public Patience(Duration timeout, Runnable checkParent) {
    this.timeout = timeout;
    this.checkParent = checkParent;
  }

  /** The error for a wait that a thread's interrupt ended. */
  public static JcclException interrupted() {
    return Errors.usage("the thread was interrupted, which aborts the communicator");
  }

  long elapsedNanos() {
    return System.nanoTime() - start;
  }

  /**
   * Throws if it is time to stop waiting for the {@code missing} ranks.
   *
   * @param defers whether those may only be waiting for another, whom they then get the time to
   *     name
   */
  void check(Supplier<List<Integer>> missing, Supplier<String> obstacles, boolean defers) {
    if (Thread.currentThread().isInterrupted()) {
      throw interrupted();
    }
    checkParent.run();
    if (elapsedNanos() - (defers ? DEFERENCE_NANOS : 0) > timeout.toNanos()) {
      List<Integer> ranks = missing.get();
      throw new JcclTimeoutException(ranks, overrun("init", ranks, timeout) + obstacles.get());
    }
    if (!warned && elapsedNanos() > Timeout.of(timeout).warningAfter().toNanos()) {
      warned = true;
      Log.advise(
          warning("init", missing.get().stream().sorted().toList(), Timeout.of(timeout))
              + obstacles.get());
    }
  }

  public static String overrun(String what, List<Integer> awaited, Duration timeout) {
    return overrun(what, awaited, timeout, "JCCL_TIMEOUT");
  }

  /** {@code source} names what has set the limit. */
  static String overrun(String what, List<Integer> awaited, Duration timeout, String source) {
    return "%s waited %s%s; %s sets this limit"
        .formatted(what, seconds(timeout), forWhom(awaited), source);
  }

  static String warning(String what, List<Integer> awaited, Timeout timeout) {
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

  static String names(List<Integer> ranks) {
    if (ranks.size() > MOST_NAMED) {
      return names(ranks.subList(0, MOST_NAMED)) + " and " + (ranks.size() - MOST_NAMED) + " more";
    }
    return ranks.size() == 1 ? "rank " + ranks.getFirst() : "ranks " + ranks;
  }

  private static String seconds(Duration time) {
    return BigDecimal.valueOf(time.toNanos(), 9).stripTrailingZeros().toPlainString() + " s";
  }
}
