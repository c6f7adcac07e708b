package io.jccl.control;

import io.jccl.net.Connection;
import io.jccl.net.Failure;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
import java.io.IOException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A rank's control connections over the network, and what it has heard on them. Each opens with a
 * {@link Status}, and carries every change of it. The first failure that a rank hears of, it passes
 * on, so that it reaches everyone. Any thread may use this.
 */
final class Contacts {
  /** What the connections cannot tell by themselves. */
  interface Listener {
    /** The failure that it is when a peer's connection ends without a goodbye. */
    Failure death(int peer);

    /** A peer's connection has ended before its first word. */
    void hungUp(int peer);

    void news();
  }

  private final Listener listener;
  private final List<Connection> connections = new ArrayList<>(); // guarded by this
  private final Map<Integer, Status> statuses = new ConcurrentHashMap<>();
  private final Set<Integer> closed = ConcurrentHashMap.newKeySet();
  private Status own = Status.PLAIN; // guarded by this
  private boolean leaving; // guarded by this
  private volatile @Nullable Failure failure;

  Contacts(Listener listener) {
    this.listener = listener;
  }

  synchronized void add(int peer, Connection connection, Selector selector) {
    boolean[] spoke = {false};
    try {
      connection.watch(selector, () -> read(peer, connection, spoke));
    } catch (IOException e) {
      connection.close();
      return;
    }
    connections.add(connection);
    connection.post(new Frame(Kind.STATUS, own));
    if (failure != null) {
      connection.post(new Frame(Kind.FAILURE, failure));
    }
    if (leaving) {
      connection.post(new Frame(Kind.GOODBYE));
    }
  }

  private synchronized void read(int peer, Connection connection, boolean[] spoke) {
    try {
      connection.flush();
      for (Frame frame; (frame = connection.next()) != null; spoke[0] = true) {
        switch (frame.kind()) {
          case STATUS -> statuses.put(peer, Status.readFrom(frame.fields()));
          case FAILURE -> spread(Failure.readFrom(frame.fields()));
          case GOODBYE -> closed.add(peer);
          default -> throw frame.unexpected();
        }
      }
    } catch (IOException e) {
      connection.close();
      connections.remove(connection);
      if (!spoke[0]) {
        listener.hungUp(peer); // it may have closed before it knew of this connection
      } else if (!closed.contains(peer)) {
        spread(listener.death(peer));
      }
    }
    listener.news();
  }

  /** The first failure of any rank that is known here. */
  @Nullable Failure failure() {
    return failure;
  }

  /** Tells all contacts at once, before a caller that catches nothing can end the process. */
  synchronized void spread(Failure news) {
    if (failure == null) {
      failure = news;
      tellAll(new Frame(Kind.FAILURE, news));
    }
  }

  synchronized void show(Status status) {
    own = status;
    tellAll(new Frame(Kind.STATUS, status));
  }

  /** The last status of each peer that has been in contact. */
  Map<Integer, Status> statuses() {
    return statuses;
  }

  boolean hasClosed(int peer) {
    return !closed.isEmpty() && closed.contains(peer);
  }

  synchronized void sayGoodbye() {
    leaving = true;
    tellAll(new Frame(Kind.GOODBYE));
  }

  private void tellAll(Frame frame) {
    connections.forEach(connection -> connection.post(frame));
  }
}
