package io.jccl.communicator;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Tells the peers of all open ranks when this process exits normally. The peers then treat the exit
 * as a {@code close}, and not as a death. The ranks stay usable for other shutdown hooks.
 */
public final class ExitHook {
  private static final Set<CommunicatorImpl> OPEN = new HashSet<>(); // guarded by the class

  /**
   * The hook thread. It is registered only while a rank is open, so that it pins no class loader.
   */
  private static @Nullable Thread hook; // guarded by the class

  private ExitHook() {}

  static synchronized void add(CommunicatorImpl rank) {
    OPEN.add(rank);
    if (hook == null) {
      Thread thread = new Thread(null, ExitHook::runUnlessKilled, "jccl-exit", 0, false);
      hook = thread;
      unlessExiting(() -> Runtime.getRuntime().addShutdownHook(thread));
    }
  }

  static synchronized void remove(CommunicatorImpl rank) {
    Thread thread = hook;
    if (OPEN.remove(rank) && OPEN.isEmpty() && thread != null) {
      hook = null;
      unlessExiting(() -> Runtime.getRuntime().removeShutdownHook(thread));
    }
  }

  private static void unlessExiting(Runnable changeHooks) {
    try {
      changeHooks.run();
    } catch (IllegalStateException exiting) {
      // The hooks have started, and can no longer be changed.
    }
  }

  /**
   * Runs the hook unless a signal caused the shutdown. The JVM also runs its hooks on SIGTERM and
   * Ctrl-C, from a thread that is named after the signal.
   */
  private static void runUnlessKilled() {
    if (Thread.getAllStackTraces().keySet().stream()
        .noneMatch(thread -> thread.getName().matches("SIG[A-Z]+ handler"))) {
      run();
    }
  }

  /**
   * Notifies the peers. {@code libnccl.so.2} calls this directly, because its JVM runs no hooks.
   */
  public static void run() {
    List<CommunicatorImpl> ranks;
    synchronized (ExitHook.class) {
      ranks = List.copyOf(OPEN);
    }
    ranks.forEach(CommunicatorImpl::beginExit);
  }
}
