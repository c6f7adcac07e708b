package io.jccl.bootstrap;

import io.jccl.JcclTimeoutException;
import io.jccl.call.Timeout;
import io.jccl.call.TimeoutMessages;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import io.jccl.wait.MonotonicClock;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;

/**
 * Ends the waiting of an init at the time-out, on an interrupt, or when the parent communicator
 * fails.
 */
public final class InitDeadline {
  private static final long GRACE_NANOS = 1_000_000_000;

  private final long startNanos = MonotonicClock.nanoTime();
  private final Duration timeout;
  private final Runnable checkParent;
  private boolean warned;

  public InitDeadline(Duration timeout, Runnable checkParent) {
    this.timeout = timeout;
    this.checkParent = checkParent;
  }

  long elapsedNanos() {
    return MonotonicClock.nanoTime() - startNanos;
  }

  /**
   * Throws if it is time to stop waiting for the {@code missing} ranks, and warns once before that.
   *
   * @param addsGrace whether the missing ranks may only be waiting for another rank. They then get
   *     extra time to time out first and name that rank.
   */
  void check(Supplier<List<Integer>> missing, Supplier<String> hints, boolean addsGrace) {
    if (Thread.currentThread().isInterrupted()) {
      throw Errors.interrupted();
    }
    checkParent.run();
    if (elapsedNanos() - (addsGrace ? GRACE_NANOS : 0) > timeout.toNanos()) {
      List<Integer> ranks = missing.get();
      throw new JcclTimeoutException(
          ranks, TimeoutMessages.timedOut("init", ranks, timeout) + hints.get());
    }
    if (!warned && elapsedNanos() > Timeout.of(timeout).warningAfter().toNanos()) {
      warned = true;
      Log.warnUserOnce(
          TimeoutMessages.warning(
                  "init", missing.get().stream().sorted().toList(), Timeout.of(timeout))
              + hints.get());
    }
  }
}
