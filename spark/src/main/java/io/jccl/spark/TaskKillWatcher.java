package io.jccl.spark;

import io.jccl.Communicator;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskInterruptListener;
import org.jspecify.annotations.Nullable;

/**
 * Aborts the communicator and interrupts the thread when Spark kills a task. The kill by itself
 * only sets a flag that no wait checks, and a task that keeps running holds a slot that the next
 * attempt needs.
 */
final class TaskKillWatcher implements TaskInterruptListener, AutoCloseable {
  private final Thread thread = Thread.currentThread();
  private @Nullable Communicator comm; // guarded by this
  private boolean closed; // guarded by this

  private TaskKillWatcher() {}

  /** Returns a watcher for the task that runs on the current thread. */
  static TaskKillWatcher of(TaskContext task) {
    TaskKillWatcher watcher = new TaskKillWatcher();
    task.addTaskInterruptListener(watcher);
    return watcher;
  }

  /**
   * Sets the communicator to abort, so that peers learn of a kill at once, even while this rank
   * computes.
   */
  synchronized void abortOnKill(Communicator comm) {
    this.comm = comm;
  }

  @Override
  public synchronized void onTaskInterrupted(TaskContext task, String reason) {
    if (!closed) {
      if (comm != null) {
        comm.abort();
      }
      thread.interrupt();
    }
  }

  /** Stops watching and clears the interrupt flag, since Spark reuses the thread. */
  @Override
  public synchronized void close() {
    closed = true;
    Thread.interrupted();
  }
}
