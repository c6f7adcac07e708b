package io.jccl.bootstrap;

import io.jccl.JcclTimeoutException;
import io.jccl.call.Timeout;
import io.jccl.call.TimeoutMessages;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;

/**
 * Ends the waiting of an init at the time-out, on an interrupt, or when the parent communicator
 * fails.
 */
public final class InitDeadline {
  private static final long DEFERENCE_NANOS = 1_000_000_000;

  private final long start = System.nanoTime();
  private final Duration timeout;
  private final Runnable checkParent;
  private boolean warned;

  public InitDeadline(Duration timeout, Runnable checkParent) {
    this.timeout = timeout;
    this.checkParent = checkParent;
  }

  long elapsedNanos() {
    return System.nanoTime() - start;
  }

  /**
   * Throws if it is time to stop waiting for the {@code missing} ranks, and warns once before that.
   *
   * @param defers whether the missing ranks may only be waiting for another rank. They then get
   *     extra time to time out first and name that rank.
   */
  void check(Supplier<List<Integer>> missing, Supplier<String> obstacles, boolean defers) {
    if (Thread.currentThread().isInterrupted()) {
      throw Errors.interrupted();
    }
    checkParent.run();
    if (elapsedNanos() - (defers ? DEFERENCE_NANOS : 0) > timeout.toNanos()) {
      List<Integer> ranks = missing.get();
      throw new JcclTimeoutException(
          ranks, TimeoutMessages.overrun("init", ranks, timeout) + obstacles.get());
    }
    if (!warned && elapsedNanos() > Timeout.of(timeout).warningAfter().toNanos()) {
      warned = true;
      Log.warnUserOnce(
          TimeoutMessages.warning(
                  "init", missing.get().stream().sorted().toList(), Timeout.of(timeout))
              + obstacles.get());
    }
  }
}
