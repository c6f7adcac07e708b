package io.jccl;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * A handle on the calls that {@link Communicator#submit} started. Do not touch their buffers until
 * they are done. Any thread may use a {@code Work}.
 */
public interface Work {
  /**
   * Waits until the calls are done. An interrupt aborts the communicator, and leaves the thread's
   * interrupt flag set.
   *
   * @throws JcclException if the calls failed
   */
  void await();

  /**
   * Like {@link #await()}, but waits only for a limited time. If the limit expires, the calls
   * continue in the background.
   *
   * @param limit how long to wait
   * @return whether the calls are done
   * @throws JcclException if the calls failed
   */
  boolean await(Duration limit);

  /** {@return whether the calls have ended, successfully or not} */
  boolean isDone();

  /**
   * Returns a new future that succeeds or fails when the calls do. Its callbacks never run on the
   * thread that moves data, so they may block. Completing or cancelling the future has no effect on
   * the calls.
   *
   * @return the future
   */
  CompletableFuture<Void> toCompletableFuture();
}
