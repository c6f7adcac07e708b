package io.jccl.peers;

import io.jccl.net.Connection;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
import io.jccl.peers.state.ConsensusState;
import java.io.EOFException;
import java.io.IOException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A rank's monitor connections. The rank that accepts one writes its ballots to it, and the rank
 * that dialed it never writes. That gives the dialer two things that a control connection cannot.
 *
 * <p>Its keep-alive always runs, since it has nothing to send again. So it finds a silent machine
 * with no limit on unacknowledged data, which a stopped peer's full window could trip.
 *
 * <p>The writer's socket never holds unread data, so its kernel ends it in order, and not by a
 * reset, when the process dies. An orderly end thus shows that no ballot was lost on the way.
 */
final class MonitorConnections {
  /** Hears, on the switchboard's thread, of a monitor connection that has broken. */
  interface Listener {
    /** The peer's machine has stopped answering. */
    void silent(int peer);

    /** Something has reset the connection. */
    void reset(int peer);
  }

  private final Listener listener;
  private final List<Connection> readers = new ArrayList<>(); // guarded by this
  private final Map<Integer, ConsensusState> complete = new ConcurrentHashMap<>();
  private final Set<Integer> heard = ConcurrentHashMap.newKeySet();
  private ConsensusState own = ConsensusState.BLANK; // guarded by this

  MonitorConnections(Listener listener) {
    this.listener = listener;
  }

  /** Takes over a connection that a peer has dialed. */
  synchronized void serve(Connection connection, Selector selector) {
    try {
      connection.watch(selector, () -> flush(connection));
      readers.add(connection);
      connection.post(new Frame(Kind.BALLOT, own));
    } catch (IOException e) {
      connection.close();
    }
  }

  private synchronized void flush(Connection connection) {
    try {
      connection.flush();
      Frame frame = connection.next();
      if (frame != null) {
        throw frame.unexpected();
      }
    } catch (IOException e) {
      readers.remove(connection);
      connection.close();
    }
  }

  synchronized void show(ConsensusState ballot) {
    own = ballot;
    Frame frame = new Frame(Kind.BALLOT, ballot);
    readers.forEach(connection -> connection.post(frame));
  }

  /** Takes over a connection that this rank has dialed. */
  void follow(int peer, Connection connection, Selector selector) {
    try {
      connection.watch(selector, new Reading(peer, connection));
    } catch (IOException e) {
      connection.close();
      listener.reset(peer);
    }
  }

  /** Whether a peer's first ballot has come, which shows that it serves the connection. */
  boolean hasHeardFrom(int peer) {
    return heard.contains(peer);
  }

  /** The last ballot of a peer whose connection has ended in order; null for any other. */
  @Nullable ConsensusState lastBallot(int peer) {
    return complete.get(peer);
  }

  private final class Reading implements Runnable {
    private final int peer;
    private final Connection connection;
    private @Nullable ConsensusState latest;

    Reading(int peer, Connection connection) {
      this.peer = peer;
      this.connection = connection;
    }

    @Override
    public void run() {
      try {
        for (Frame frame; (frame = connection.next()) != null; ) {
          latest = ConsensusState.readFrom(frame.fields());
          heard.add(peer);
        }
      } catch (IOException e) {
        connection.close();
        if (e instanceof EOFException && latest != null) {
          complete.put(peer, latest);
        } else if (connection.hasTimedOut(e)) {
          listener.silent(peer);
        } else {
          listener.reset(peer);
        }
      }
    }
  }
}
