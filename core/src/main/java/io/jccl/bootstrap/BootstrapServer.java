package io.jccl.bootstrap;

import io.jccl.JcclException;
import io.jccl.net.AuthenticatingListener;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Connection;
import io.jccl.net.Hello;
import io.jccl.net.ListenAddress;
import io.jccl.net.Secret;
import io.jccl.net.SelectorLoop;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The TCP server through which ranks on different machines find each other, like NCCL's bootstrap
 * root. It holds a {@link BootstrapSession} for each bootstrap handle that it serves, and stops
 * when the last session ends.
 */
final class BootstrapServer {
  private static final long TICK_MILLIS = 100;

  /** How long the hosting rank waits for other ranks to be told how the bootstrap ended. */
  static final long LINGER_NANOS = 2_000_000_000L;

  private static final Object LOCK = new Object();

  /** The server for all ids that this process has created and that have not been used yet. */
  private static @Nullable BootstrapServer idServer; // guarded by LOCK

  private final Map<String, BootstrapSession> sessions = new ConcurrentHashMap<>();
  private final SelectorLoop loop = new SelectorLoop("jccl-root", new SessionTicker());
  private final AuthenticatingListener listener;
  private boolean started; // guarded by LOCK

  private BootstrapServer(AuthenticatingListener listener) {
    this.listener = listener;
  }

  /**
   * Starts a session for the ranks that hold a new id's secret, and returns the address to which
   * they should connect.
   */
  static ListenAddress serveId(
      Secret secret, @Nullable InetAddress reachableAddress, Settings settings) {
    synchronized (LOCK) {
      if (idServer == null) {
        idServer = new BootstrapServer(AuthenticatingListener.open(settings));
      }
      idServer.serve(BootstrapHandle.ofCreator(secret, List.of()));
      return idServer.listener.listenAddress(reachableAddress);
    }
  }

  /** Returns whether this process created the id and still serves it. */
  static boolean servesId(BootstrapHandle handle) {
    synchronized (LOCK) {
      return idServer != null
          && idServer.sessions.containsKey(handle.listenerName(BootstrapHandle.SERVER_RANK));
    }
  }

  /** Ends the session of an id, if this process created the id. */
  static void dismissId(BootstrapHandle handle, long lingerNanos) {
    BootstrapServer server;
    synchronized (LOCK) {
      server = idServer;
    }
    if (server != null) {
      server.dismiss(handle, lingerNanos);
    }
  }

  /** Opens a server at the addresses that the handle gives for rank 0. */
  static BootstrapServer open(
      BootstrapHandle handle, List<InetSocketAddress> addresses, Settings settings) {
    BootstrapServer server = new BootstrapServer(AuthenticatingListener.open(addresses, settings));
    server.serve(handle);
    return server;
  }

  /** Returns the addresses at which the hosting process reaches this server. */
  List<InetSocketAddress> routes() {
    return listener.listenAddress(null).routes();
  }

  @Nullable String rejectionReason() {
    return listener.lastRejection();
  }

  private void serve(BootstrapHandle handle) {
    synchronized (LOCK) {
      sessions.put(
          handle.listenerName(BootstrapHandle.SERVER_RANK),
          new BootstrapSession(handle.secret(), loop));
      if (!started) {
        started = true;
        listener.register(
            loop.selector,
            this::secret,
            new Hello("", BootstrapHandle.SERVER_RANK, 0, 0),
            this::admit);
        loop.start();
      }
    }
  }

  /**
   * Ends a session, and returns once its connected clients have been told, or after {@code
   * lingerNanos}.
   */
  void dismiss(BootstrapHandle handle, long lingerNanos) {
    BootstrapSession session = sessions.get(handle.listenerName(BootstrapHandle.SERVER_RANK));
    if (session != null) {
      loop.execute(session::dismiss);
      session.awaitEnd(lingerNanos);
      removeSession(handle.listenerName(BootstrapHandle.SERVER_RANK));
    }
    if (sessions.isEmpty()) {
      loop.stop();
    }
  }

  private void removeSession(String name) {
    synchronized (LOCK) {
      sessions.remove(name);
      if (sessions.isEmpty() && equals(idServer)) {
        idServer = null;
      }
    }
  }

  private @Nullable Secret secret(String name) {
    BootstrapSession session = sessions.get(name);
    return session == null ? null : session.secret();
  }

  private void admit(Hello hello, Connection connection) {
    BootstrapSession session = sessions.get(hello.listenerName());
    if (session == null) {
      connection.close();
    } else {
      session.admit(hello, connection);
    }
  }

  private final class SessionTicker implements SelectorLoop.SelectorLoopOwner {
    @Override
    public long tick() {
      JcclException shortage = listener.pollShortage();
      boolean busy = shortage != null;
      for (Map.Entry<String, BootstrapSession> entry : sessions.entrySet()) {
        if (shortage != null) {
          entry.getValue().failForDescriptors(shortage);
        }
        busy |= entry.getValue().isBusy();
        if (entry.getValue().tick()) {
          removeSession(entry.getKey());
        }
      }
      synchronized (LOCK) {
        if (sessions.isEmpty()) {
          loop.stop();
        }
      }
      return busy ? TICK_MILLIS : 0;
    }

    @Override
    public void onFatalError(Throwable cause) {
      // The clients see their connections close.
      sessions.keySet().forEach(BootstrapServer.this::removeSession);
    }
  }
}
