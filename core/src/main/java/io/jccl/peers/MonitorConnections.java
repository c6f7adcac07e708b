package io.jccl.peers;

import io.jccl.net.Connection;
import io.jccl.net.Frame;
import io.jccl.net.Frame.FrameKind;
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
  /** Receives a callback, on the connection manager's thread, when a monitor connection breaks. */
  interface MonitorListener {
    /** Called when the peer's machine has stopped answering. */
    void onSilent(int peer);

    /** Called when the connection has been reset. */
    void onReset(int peer);
  }

  private final MonitorListener listener;
  private final List<Connection> incoming = new ArrayList<>(); // guarded by this
  private final Map<Integer, ConsensusState> finalStates = new ConcurrentHashMap<>();
  private final Set<Integer> heardFrom = ConcurrentHashMap.newKeySet();
  private ConsensusState ownState = ConsensusState.INITIAL; // guarded by this

  MonitorConnections(MonitorListener listener) {
    this.listener = listener;
  }

  /** Takes ownership of an incoming connection, and writes this rank's consensus states to it. */
  synchronized void addIncoming(Connection connection, Selector selector) {
    try {
      connection.register(selector, () -> flush(connection));
      incoming.add(connection);
      connection.post(new Frame(FrameKind.CONSENSUS_STATE, ownState));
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
      incoming.remove(connection);
      connection.close();
    }
  }

  synchronized void publish(ConsensusState consensusState) {
    ownState = consensusState;
    Frame frame = new Frame(FrameKind.CONSENSUS_STATE, consensusState);
    incoming.forEach(connection -> connection.post(frame));
  }

  /** Takes ownership of an outgoing connection, and reads the peer's consensus states from it. */
  void addOutgoing(int peer, Connection connection, Selector selector) {
    try {
      connection.register(selector, new StateReader(peer, connection));
    } catch (IOException e) {
      connection.close();
      listener.onReset(peer);
    }
  }

  /**
   * Returns whether a peer's first state has arrived, which shows that it serves the connection.
   */
  boolean hasHeardFrom(int peer) {
    return heardFrom.contains(peer);
  }

  /** Returns the final state of a peer whose connection has closed in order, or else null. */
  @Nullable ConsensusState finalState(int peer) {
    return finalStates.get(peer);
  }

  private final class StateReader implements Runnable {
    private final int peer;
    private final Connection connection;
    private @Nullable ConsensusState latest;

    StateReader(int peer, Connection connection) {
      this.peer = peer;
      this.connection = connection;
    }

    @Override
    public void run() {
      try {
        for (Frame frame; (frame = connection.next()) != null; ) {
          latest = ConsensusState.readFrom(frame.fields());
          heardFrom.add(peer);
        }
      } catch (IOException e) {
        connection.close();
        if (e instanceof EOFException && latest != null) {
          finalStates.put(peer, latest);
        } else if (connection.hasTimedOut(e)) {
          listener.onSilent(peer);
        } else {
          listener.onReset(peer);
        }
      }
    }
  }
}
