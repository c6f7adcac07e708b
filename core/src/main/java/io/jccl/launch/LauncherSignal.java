package io.jccl.launch;

import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import org.jspecify.annotations.Nullable;

/**
 * A one-bit notification from a rank to {@code jccl run}. It is an abstract Unix socket, in whose
 * backlog a connection waits until the launcher checks, so neither side needs a thread or leaves a
 * file.
 */
public final class LauncherSignal implements AutoCloseable {
  private static final int BACKLOG = 16;

  private final String name;
  private @Nullable UnixSocket listener;
  private boolean signalled;

  LauncherSignal(String name) {
    this.name = name;
  }

  /** Sends the signal. This never blocks, and does nothing if nobody listens. */
  public void signal() {
    try (UnixSocket _ = UnixSocket.connect(name)) {
      // The connection itself is the whole message.
    }
  }

  /** Starts to receive signals, until this object is closed. */
  public LauncherSignal listen() {
    if (listener == null && (listener = UnixSocket.listen(name, BACKLOG)) == null) {
      throw Errors.system("cannot listen for the ranks: another process has the socket " + name);
    }
    return this;
  }

  /** Returns whether a process of this user has sent the signal. */
  public boolean isSignalled() {
    for (int i = 0; listener != null && !signalled && i <= BACKLOG; i++) {
      try (UnixSocket incoming = listener.accept()) {
        signalled = incoming != null && incoming.isOfThisUser();
      }
    }
    return signalled;
  }

  @Override
  public void close() {
    if (listener != null) {
      listener.close();
      listener = null;
    }
  }
}
