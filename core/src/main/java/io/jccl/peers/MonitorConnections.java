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
 * Manages a rank's monitor connections, which detect silent machines and record the final consensus
 * state of a peer that dies. The accepting rank writes its consensus states to the connection, and
 * the connecting rank never writes. This gives two guarantees that a control connection cannot.
 *
 * <p>First, the reader's TCP keep-alive always runs, since the reader has nothing to retransmit. It
 * thus detects a silent machine without a time limit on unacknowledged data, which a stopped peer's
 * full window could trigger.
 *
 * <p>Second, the writer's socket never holds unread data. When the process dies, its kernel
 * therefore closes the connection in order instead of resetting it. An orderly close proves that no
 * consensus state was lost in transit.
 */
final class MonitorConnections {
  /** Is notified, on the connection manager's thread, when a monitor connection breaks. */
  interface Listener {
    /** Called when the peer's machine has stopped answering. */
    void silent(int peer);

    /** Called when the connection has been reset. */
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

  /** Takes ownership of an incoming connection, and writes this rank's consensus states to it. */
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

  /** Takes ownership of an outgoing connection, and reads the peer's consensus states from it. */
  void follow(int peer, Connection connection, Selector selector) {
    try {
      connection.watch(selector, new Reading(peer, connection));
    } catch (IOException e) {
      connection.close();
      listener.reset(peer);
    }
  }

  /**
   * Returns whether a peer's first state has arrived, which shows that it serves the connection.
   */
  boolean hasHeardFrom(int peer) {
    return heard.contains(peer);
  }

  /** Returns the final state of a peer whose connection has closed in order, or else null. */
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
