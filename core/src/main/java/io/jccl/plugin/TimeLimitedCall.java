package io.jccl.plugin;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.wait.Threads;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/**
 * The outcome of a plug-in's work that has run on a thread of its own. There it gets the GPU's
 * context, and cannot block a rank for ever.
 */
record TimeLimitedCall<T>(CompletableFuture<T> outcome) {
  private static final Duration LIMIT = Duration.ofMinutes(2);

  static <T> TimeLimitedCall<T> run(Runnable enterGpuContext, Supplier<T> work) {
    CompletableFuture<T> outcome =
        CompletableFuture.supplyAsync(
            () -> {
              enterGpuContext.run();
              return work.get();
            },
            task -> {
              Thread thread = Threads.daemon("jccl-plugin-call", task);
              thread.start();
              Threads.join(thread, LIMIT);
            });
    outcome.completeExceptionally(
        Errors.system("a call to it has not returned in " + LIMIT.toSeconds() + " s"));
    return new TimeLimitedCall<>(outcome);
  }

  static TimeLimitedCall<Boolean> run(Runnable enterGpuContext, Runnable work) {
    return run(
        enterGpuContext,
        () -> {
          work.run();
          return true;
        });
  }

  /** Returns the result, or throws a {@link JcclException} that says why there is none. */
  T result() {
    if (outcome.isCompletedExceptionally()) {
      Throwable cause = outcome.exceptionNow();
      throw Errors.system(
          cause instanceof JcclException ? String.valueOf(cause.getMessage()) : cause.toString());
    }
    return outcome.resultNow();
  }
}
