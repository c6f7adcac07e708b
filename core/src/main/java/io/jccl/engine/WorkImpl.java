package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.Work;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** The user's handle on a submitted batch. */
final class WorkImpl implements Work {
  private final CompletableFuture<@Nullable Void> outcome = new CompletableFuture<>();
  private final FailureDetector failureDetector;
  private final BackgroundWork backgroundWork;

  /** Whether the batch has GPU calls, which may be queued behind a kernel that holds its stream. */
  private boolean usesGpu;

  WorkImpl(FailureDetector failureDetector, BackgroundWork backgroundWork) {
    this.failureDetector = failureDetector;
    this.backgroundWork = backgroundWork;
  }

  /**
   * Registers the batch as unfinished. This runs before the calls start, and before the user gets
   * this handle.
   */
  void begin(boolean usesGpu) {
    this.usesGpu = usesGpu;
    backgroundWork.begin();
  }

  /**
   * Completes the handle, on the thread that progresses the calls. Later calls of this method have
   * no effect.
   */
  void end(@Nullable JcclException failure) {
    if (outcome.isDone()) {
      return;
    }
    backgroundWork.end(failure != null);
    if (failure == null) {
      outcome.complete(null);
    } else {
      outcome.completeExceptionally(failure);
    }
  }

  @Override
  public void await() {
    // The progress engine enforces the time-out.
    awaitNanos(Long.MAX_VALUE);
  }

  @Override
  public boolean await(Duration limit) {
    if (limit == null) {
      throw new IllegalArgumentException("limit is null; expected a duration");
    }
    return awaitNanos(TimeUnit.NANOSECONDS.convert(limit));
  }

  private boolean awaitNanos(long nanos) {
    failureDetector.addAwaiters(1);
    try {
      outcome.get(nanos, TimeUnit.NANOSECONDS);
      return true;
    } catch (TimeoutException e) {
      return false;
    } catch (ExecutionException e) {
      failureDetector.markSeen();
      throw FailureDetector.copyOf((JcclException) requireNonNull(e.getCause()));
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      JcclException failure = failureDetector.fail(Errors.interrupted());
      failureDetector.markSeen();
      // The caller may only reuse the buffers once the batch has ended.
      outcome.exceptionally(_ -> null).join();
      throw failure;
    } finally {
      failureDetector.addAwaiters(-1);
    }
  }

  @Override
  public boolean isDone() {
    if (usesGpu && failureDetector.failure() != null && !outcome.isDone()) {
      // The work cannot end until held streams are released, so this counts as a waiter
      // permanently.
      failureDetector.addAwaiters(1);
    }
    return outcome.isDone();
  }

  @Override
  @SuppressWarnings({"FutureReturnValueIgnored", "NullAway"}) // the copy carries the result
  public CompletableFuture<Void> toCompletableFuture() {
    CompletableFuture<Void> copy = new CompletableFuture<>();
    Executor executor = outcome.isDone() ? Runnable::run : Thread::startVirtualThread;
    // The program may never look at a future, so one only counts as a waiter, which releases held
    // streams, if its batch has GPU calls.
    IntConsumer count = usesGpu ? failureDetector::addAwaiters : failureDetector::addFutures;
    count.accept(1);
    outcome.whenCompleteAsync(
        (_, failure) -> {
          count.accept(-1);
          if (failure == null) {
            copy.complete(null);
          } else {
            backgroundWork.markReported();
            if (usesGpu) {
              failureDetector.markSeen();
            }
            copy.completeExceptionally(failure);
          }
        },
        executor);
    return copy;
  }
}
