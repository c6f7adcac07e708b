package io.jccl.spark;

import io.jccl.Communicator;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskInterruptListener;
import org.jspecify.annotations.Nullable;

/**
 * Makes Spark's kill take effect. By itself that only sets a flag, which no wait looks at, and a
 * task that stays holds the slot that the next attempt needs.
 */
final class TaskKillWatcher implements TaskInterruptListener, AutoCloseable {
  private final Thread thread = Thread.currentThread();
  private @Nullable Communicator comm; // guarded by this
  private boolean closed; // guarded by this

  private TaskKillWatcher() {}

  /** For the current thread. */
  static TaskKillWatcher of(TaskContext task) {
    TaskKillWatcher kill = new TaskKillWatcher();
    task.addTaskInterruptListener(kill);
    return kill;
  }

  /** From now on peers hear of a kill at once, even while this rank computes. */
  synchronized void cover(Communicator comm) {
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

  /** The thread goes back to Spark as it came. */
  @Override
  public synchronized void close() {
    closed = true;
    Thread.interrupted();
  }
}
