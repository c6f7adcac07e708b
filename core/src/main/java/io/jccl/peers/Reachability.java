package io.jccl.peers;

import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.KeepAlive;
import io.jccl.os.HostInfo;
import io.jccl.os.ProcessIdentity;
import io.jccl.peers.state.ConsensusState;
import io.jccl.wait.MonotonicClock;
import java.nio.channels.Selector;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntConsumer;
import java.util.function.IntPredicate;

/**
 * Opens a rank's control and monitor connections, and derives each peer's {@link PeerLivenessState}
 * from the outcome. This class is thread-safe.
 */
public final class Reachability implements MonitorConnections.MonitorListener {
  /**
   * How long a connection attempt may go unanswered before consensus stops waiting for the peer.
   */
  private static final long UNANSWERED_NANOS = 3_000_000_000L;

  /**
   * How long a peer then counts as unreachable. If it stays so, the next attempt has failed by
   * then.
   */
  private static final long UNREACHABLE_NANOS = UNANSWERED_NANOS + 1_000_000_000;

  /** The interval at which a consensus round retries a peer that has refused a connection. */
  private static final long RECONNECT_NANOS = 250_000_000;

  private static final int MAX_VISIBLE_MONITORED = 16;

  private final int rank;
  private final List<PeerInfo> peerInfos;
  private final ConnectionManager connectionManager;
  private final ControlConnections controlConnections;
  private final IntConsumer onSilence;
  private final MonitorConnections monitors = new MonitorConnections(this);
  private final Set<Integer> monitored = ConcurrentHashMap.newKeySet();

  /** The peers in other processes whose exit this machine's kernel can confirm. */
  private final BitSet visible = new BitSet();

  /** The time of the last connection attempt to each peer. */
  private final Map<Integer, Long> lastAttemptNanos = new ConcurrentHashMap<>();

  /** The time at which each peer last refused a connection or was found not to answer. */
  private final Map<Integer, Long> lastFailureNanos = new ConcurrentHashMap<>();

  /** Must be called during init, while all peers are alive. */
  Reachability(
      int rank,
      List<PeerInfo> peerInfos,
      ConnectionManager connectionManager,
      ControlConnections controlConnections,
      IntConsumer onSilence) {
    this.rank = rank;
    this.peerInfos = peerInfos;
    this.connectionManager = connectionManager;
    this.controlConnections = controlConnections;
    this.onSilence = onSilence;
    for (int peer = 0; peer < peerInfos.size(); peer++) {
      PeerInfo peerInfo = peerInfos.get(peer);
      visible.set(
          peer,
          !isInThisProcess(peer)
              && ProcessIdentity.isVisible(
                  peerInfo.pid(), peerInfo.listenAddress().processIdentity()));
    }
  }

  private boolean isInThisProcess(int peer) {
    return peerInfos.get(peer).pid() == HostInfo.PID
        && peerInfos.get(peer).listenAddress().processIdentity()
            == peerInfos.get(rank).listenAddress().processIdentity();
  }

  /** Opens a control connection to a peer, unless one has existed or has been attempted. */
  void ensureConnected(int peer) {
    if (!controlConnections.statuses().containsKey(peer)
        && !controlConnections.isGone(peer)
        && lastAttemptNanos.putIfAbsent(peer, MonotonicClock.nanoTime()) == null) {
      connectionManager.connect(peer, ConnectionManager.CONTROL);
    }
  }

  /**
   * Starts to monitor the peers whose rank differs from this one in one bit, and the first few
   * peers whose death this kernel can confirm. Local peers need no monitor connection.
   */
  void monitorInitialPeers(IntPredicate isLocal) {
    visible.stream().filter(isLocal.negate()).limit(MAX_VISIBLE_MONITORED).forEach(this::monitor);
    for (int bit = 1; bit < peerInfos.size(); bit <<= 1) {
      int peer = rank ^ bit;
      if (peer < peerInfos.size() && !isLocal.test(peer)) {
        monitor(peer);
      }
    }
  }

  /**
   * Returns the visible peers whose monitor connections are still being opened. Init waits for
   * them: a peer that dies without one leaves no final consensus state, and then still counts
   * towards the quorum.
   */
  List<Integer> pendingMonitors() {
    return monitored.stream()
        .filter(peer -> visible.get(peer) && !lastFailureNanos.containsKey(peer))
        .filter(peer -> !monitors.hasHeardFrom(peer))
        .sorted()
        .toList();
  }

  /**
   * Opens a monitor connection, so that TCP keep-alive detects if the peer's machine is or falls
   * silent.
   */
  public void monitor(int peer) {
    if (!isInThisProcess(peer) && monitored.add(peer)) {
      connectionManager.connect(peer, ConnectionManager.MONITOR);
    }
  }

  /**
   * Returns what is known about whether a peer is alive. Connects to the peer if it has no control
   * connection, and retries if that has failed.
   */
  public PeerLivenessState liveness(int peer) {
    if (controlConnections.isGone(peer)) {
      return PeerLivenessState.GONE;
    }
    boolean connected = controlConnections.isConnected(peer);
    Long failedAt = lastFailureNanos.get(peer);
    boolean answers = failedAt == null || MonotonicClock.nanoTime() - failedAt > UNREACHABLE_NANOS;
    if (connected && answers) {
      return PeerLivenessState.REACHABLE;
    }
    PeerInfo peerInfo = peerInfos.get(peer);
    if (visible.get(peer)
        && ProcessIdentity.hasEnded(peerInfo.pid(), peerInfo.listenAddress().processIdentity())) {
      ConsensusState last = monitors.finalState(peer);
      if (last == null) {
        return PeerLivenessState.DEAD;
      }
      controlConnections.publishGone(peer, last);
      return PeerLivenessState.GONE;
    }
    reconnect(peer, connected);
    return answers ? PeerLivenessState.REACHABLE : PeerLivenessState.UNREACHABLE;
  }

  private void reconnect(int peer, boolean connected) {
    Long attemptedAt = lastAttemptNanos.get(peer);
    if (attemptedAt == null || MonotonicClock.nanoTime() - attemptedAt > RECONNECT_NANOS) {
      lastAttemptNanos.put(peer, MonotonicClock.nanoTime());
      if (connected) {
        monitor(peer);
      } else {
        connectionManager.connect(peer, ConnectionManager.CONTROL);
      }
    }
  }

  void publish(ConsensusState consensusState) {
    // The monitors come first: any state that a peer acts on must be recorded if this rank dies.
    monitors.publish(consensusState);
    controlConnections.publish(consensusState);
  }

  /** Takes ownership of a new control or monitor connection. */
  void add(ConnectionId connectionId, Connection connection, Selector selector) {
    lastFailureNanos.remove(connectionId.peer());
    if (connectionId.tag() == ConnectionManager.CONTROL) {
      controlConnections.add(connectionId.peer(), connection, selector);
    } else if (connectionId.isOutgoing()) {
      monitors.addOutgoing(connectionId.peer(), connection, selector);
    } else {
      monitors.addIncoming(connection, selector);
    }
  }

  /** Records that a connection attempt has gone unanswered for {@code nanos}. */
  void onUnanswered(ConnectionId connectionId, long nanos) {
    if (connectionId.tag() == ConnectionManager.MONITOR
        && nanos > KeepAlive.LIMIT.toNanos()
        && monitored.contains(connectionId.peer())) {
      onSilent(connectionId.peer()); // reported once per attempt, which may outlast the outage
    } else if (!connectionId.carriesData() && nanos > UNANSWERED_NANOS) {
      lastFailureNanos.put(connectionId.peer(), MonotonicClock.nanoTime());
    }
  }

  /** Records that a connection attempt has been abandoned. */
  void onAttemptAbandoned(ConnectionId connectionId) {
    if (!connectionId.carriesData()) {
      lastFailureNanos.put(connectionId.peer(), MonotonicClock.nanoTime());
    }
    if (connectionId.tag() == ConnectionManager.MONITOR) {
      monitored.remove(connectionId.peer());
    }
  }

  @Override
  public void onSilent(int peer) {
    lastFailureNanos.put(peer, MonotonicClock.nanoTime());
    monitored.remove(peer);
    onSilence.accept(peer);
  }

  @Override
  public void onReset(int peer) {
    connectionManager.connect(peer, ConnectionManager.MONITOR);
  }
}
