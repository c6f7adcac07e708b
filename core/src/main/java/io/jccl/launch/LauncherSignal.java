package io.jccl.launch;

import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import org.jspecify.annotations.Nullable;

/**
 * One bit of news for {@code jccl run}. It is a socket at which a ring waits until the launcher
 * looks, so neither side needs a thread or leaves a file.
 */
public final class LauncherSignal implements AutoCloseable {
  private static final int BACKLOG = 16;

  private final String name;
  private @Nullable UnixSocket listener;
  private boolean rung;

  LauncherSignal(String name) {
    this.name = name;
  }

  /** Never waits, and does nothing if nobody listens. */
  public void ring() {
    try (UnixSocket _ = UnixSocket.connect(name)) {
      // The call is the whole message.
    }
  }

  /** Hears the rings from now on, until it is closed. */
  public LauncherSignal listen() {
    if (listener == null && (listener = UnixSocket.listen(name, BACKLOG)) == null) {
      throw Errors.system("cannot listen for the ranks: another process has the socket " + name);
    }
    return this;
  }

  /** Whether a process of this user has rung. */
  public boolean hasRung() {
    for (int i = 0; listener != null && !rung && i <= BACKLOG; i++) {
      try (UnixSocket caller = listener.accept()) {
        rung = caller != null && caller.isOfThisUser();
      }
    }
    return rung;
  }

  @Override
  public void close() {
    if (listener != null) {
      listener.close();
      listener = null;
    }
  }
}
