package io.jccl.nccl;

import io.jccl.Communicator;
import io.jccl.wait.Threads;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs a life-cycle operation that waits for peers, such as an init or a split. Each task has its
 * own thread, so that a group can run several at once, a non-blocking call can return, and an abort
 * can interrupt it.
 */
final class AsyncCommTask {
  /** The communicator whose blocking mode decides whether the caller waits. */
  private final NcclComm owner;

  private final @Nullable Child child;
  private final Runnable work;
  private final Thread thread = Threads.daemon("jccl-nccl-task", this::run);
  private volatile @Nullable AsyncCommTask previous;
  private volatile @Nullable Throwable failure;
  private volatile boolean done;
  private volatile boolean collected;

  /** The communicator that the task creates, and the address where the program keeps its handle. */
  private record Child(NcclComm comm, long out) {}

  private AsyncCommTask(NcclComm owner, @Nullable Child child, Runnable work) {
    this.owner = owner;
    this.child = child;
    this.work = work;
  }

  static AsyncCommTask on(NcclComm owner, Runnable work) {
    return new AsyncCommTask(owner, null, work);
  }

  /** Returns a task that creates a communicator. The handle is stored at {@code out} at once. */
  static AsyncCommTask creating(
      @Nullable NcclComm parent, CommConfig config, long out, Supplier<Communicator> factory) {
    NcclComm comm = CommHandles.create(config);
    Pointers.setLong(out, "comm", comm.handle);
    return new AsyncCommTask(
        parent == null ? comm : parent,
        new Child(comm, out),
        () -> comm.setCommunicator(factory.get()));
  }

  void start() {
    previous = owner.track(this);
    if (child != null) {
      child.comm.track(this);
    }
    try {
      thread.start();
    } catch (OutOfMemoryError e) {
      failure = e;
      done = true;
    }
  }

  private void run() {
    try {
      AsyncCommTask predecessor = previous;
      if (predecessor != null) {
        predecessor.join(); // a group may split one communicator twice
      }
      previous = null;
      work.run();
    } catch (Throwable e) {
      failure = e;
    } finally {
      done = true;
    }
  }

  /** Whether the NCCL call that started this task waits for it and returns its failure. */
  boolean isAwaited() {
    return owner.config.blocking();
  }

  boolean isDone() {
    return done;
  }

  /** Returns the failure, if any, and marks it as reported to the program. */
  @Nullable Throwable collectFailure() {
    Throwable thrown = failure;
    if (thrown != null) {
      collected = true;
    }
    return thrown;
  }

  @Nullable Throwable uncollectedFailure() {
    return collected ? null : failure;
  }

  /**
   * Waits for the task and returns its failure, if any. A failure discards the new communicator.
   */
  @Nullable Throwable await() {
    join();
    if (failure != null) {
      discard();
    }
    return collectFailure();
  }

  /**
   * Drops a task that has not started. It counts as a refused call of its communicator, because
   * that communicator's peers may be waiting for it.
   */
  void refuse(Throwable reason) {
    owner.refuse(null, 0, reason);
    discard();
  }

  private void discard() {
    if (child != null) {
      CommHandles.remove(child.comm);
      Pointers.setLong(child.out, "comm", 0);
    }
  }

  void interrupt() {
    thread.interrupt();
  }

  void join() {
    Threads.join(thread);
  }
}
