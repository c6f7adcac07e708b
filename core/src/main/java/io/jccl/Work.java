package io.jccl;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * Calls that {@link Communicator#submit} started. Leave their buffers alone until they are done.
 * Any thread may use a {@code Work}.
 */
public interface Work {
  /**
   * Waits until the calls are done. An interrupt aborts the communicator, and the flag stays set.
   *
   * @throws JcclException if they failed
   */
  void await();

  /**
   * Like {@link #await()}, but gives up after a while. The calls then go on in the background.
   *
   * @param limit how long to wait
   * @return whether the calls are done
   * @throws JcclException if they failed
   */
  boolean await(Duration limit);

  /** {@return whether the calls have ended, well or not} */
  boolean isDone();

  /**
   * A new future that ends as the calls do. Its callbacks never run on the thread that moves data,
   * so they may block. Completing or cancelling it has no effect on the calls.
   *
   * @return the future
   */
  CompletableFuture<Void> toCompletableFuture();
}
