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
  private final FailureDetector health;
  private final BackgroundWork all;

  /** Whether it has calls on the GPU, which may be queued behind a kernel that holds its stream. */
  private boolean usesGpu;

  WorkImpl(FailureDetector health, BackgroundWork all) {
    this.health = health;
    this.all = all;
  }

  /** Comes before the calls start, and before the user has this. */
  void begin(boolean usesGpu) {
    this.usesGpu = usesGpu;
    all.begin();
  }

  /** For the thread that drives the calls. Only the first end counts. */
  void end(@Nullable JcclException failure) {
    if (outcome.isDone()) {
      return;
    }
    all.end(failure != null);
    if (failure == null) {
      outcome.complete(null);
    } else {
      outcome.completeExceptionally(failure);
    }
  }

  @Override
  public void await() {
    awaitNanos(Long.MAX_VALUE); // the driver's own time-out ends this
  }

  @Override
  public boolean await(Duration limit) {
    if (limit == null) {
      throw new IllegalArgumentException("limit is null; expected a duration");
    }
    return awaitNanos(TimeUnit.NANOSECONDS.convert(limit));
  }

  private boolean awaitNanos(long nanos) {
    health.countAwaiters(1);
    try {
      outcome.get(nanos, TimeUnit.NANOSECONDS);
      return true;
    } catch (TimeoutException e) {
      return false;
    } catch (ExecutionException e) {
      health.markSeen();
      throw FailureDetector.again((JcclException) requireNonNull(e.getCause()));
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      JcclException failure = health.fail(Errors.interrupted());
      health.markSeen();
      outcome.exceptionally(_ -> null).join(); // the buffers are the caller's again only after this
      throw failure;
    } finally {
      health.countAwaiters(-1);
    }
  }

  @Override
  public boolean isDone() {
    if (usesGpu && health.failure() != null && !outcome.isDone()) {
      health.countAwaiters(1); // for good: the work cannot end until the streams are let go
    }
    return outcome.isDone();
  }

  @Override
  @SuppressWarnings({"FutureReturnValueIgnored", "NullAway"}) // the copy carries the result
  public CompletableFuture<Void> toCompletableFuture() {
    CompletableFuture<Void> copy = new CompletableFuture<>();
    Executor executor = outcome.isDone() ? Runnable::run : Thread::startVirtualThread;
    // A future may never be looked at, so it only lets go of held streams if it has to.
    IntConsumer count = usesGpu ? health::countAwaiters : health::countFutures;
    count.accept(1);
    outcome.whenCompleteAsync(
        (_, failure) -> {
          count.accept(-1);
          if (failure == null) {
            copy.complete(null);
          } else {
            all.noteReported();
            if (usesGpu) {
              health.markSeen();
            }
            copy.completeExceptionally(failure);
          }
        },
        executor);
    return copy;
  }
}
