package io.jccl.net;

import io.jccl.os.Errors;
import io.jccl.wait.Threads;
import java.io.IOException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Serves sockets on a background thread, which runs the attachment of each key that is ready. */
public final class SelectorLoop {
  /** The callbacks of the object that owns the loop. */
  public interface SelectorLoopOwner {
    /**
     * Runs after each wake-up. Returns the milliseconds until it must run again, or 0 for no limit.
     */
    long tick();

    /** Called when the thread ends because of an error. */
    void onFatalError(Throwable cause);
  }

  public final Selector selector;
  private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
  private final Thread thread;
  private volatile boolean stopping;

  public SelectorLoop(String name, SelectorLoopOwner owner) {
    selector = openSelector();
    thread = Threads.daemon(name, () -> run(owner));
  }

  private static Selector openSelector() {
    try {
      return Selector.open();
    } catch (IOException e) {
      throw Errors.system("open a selector", e);
    }
  }

  public void start() {
    thread.start();
  }

  /** Runs a task on the loop's thread, unless the loop has stopped. */
  public void execute(Runnable task) {
    tasks.add(task);
    selector.wakeup();
  }

  /**
   * Stops the thread, which closes all registered sockets. Unless called on that thread, this waits
   * until it has ended.
   */
  public void stop() {
    stopping = true;
    selector.wakeup();
    if (!Thread.currentThread().equals(thread)) {
      Threads.join(thread);
    }
  }

  private void run(SelectorLoopOwner owner) {
    try {
      for (long millis = owner.tick(); !stopping; millis = owner.tick()) {
        selector.select(millis);
        for (SelectionKey key : selector.selectedKeys()) {
          if (key.isValid()) {
            ((Runnable) key.attachment()).run();
          }
        }
        selector.selectedKeys().clear();
        for (Runnable task; (task = tasks.poll()) != null; ) {
          task.run();
        }
      }
    } catch (IOException | RuntimeException | OutOfMemoryError | LinkageError e) {
      owner.onFatalError(e);
    } finally {
      selector.keys().stream()
          .filter(SelectionKey::isValid)
          .forEach(key -> Connection.closeQuietly(key.channel()));
      Connection.closeQuietly(selector);
    }
  }
}
