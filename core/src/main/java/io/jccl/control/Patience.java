package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.os.Errors;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;

/** Ends the waiting of an init: at the time-out, on an interrupt, or when its parent fails. */
public final class Patience {
  private final long start = System.nanoTime();
  private final Duration timeout;
  private final Runnable checkParent;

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

  /** Throws if it is time to stop waiting for the {@code missing} ranks. */
  void check(Supplier<List<Integer>> missing, Supplier<String> obstacles) {
    if (Thread.currentThread().isInterrupted()) {
      throw interrupted();
    }
    checkParent.run();
    if (elapsedNanos() > timeout.toNanos()) {
      throw timedOut("init", missing.get(), timeout, obstacles.get());
    }
  }

  static JcclTimeoutException timedOut(
      String what, List<Integer> awaited, Duration timeout, String obstacles) {
    String seconds = BigDecimal.valueOf(timeout.toNanos(), 9).stripTrailingZeros().toPlainString();
    return new JcclTimeoutException(
        "%s waited %s s for %s %s; JCCL_TIMEOUT sets this limit%s"
            .formatted(
                what,
                seconds,
                awaited.size() == 1 ? "rank" : "ranks",
                awaited.size() == 1 ? awaited.getFirst() : awaited,
                obstacles));
  }
}
