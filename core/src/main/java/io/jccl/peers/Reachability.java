package io.jccl.peers;

import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.KeepAlive;
import io.jccl.os.HostInfo;
import io.jccl.os.ProcessIdentity;
import io.jccl.peers.state.ConsensusState;
import java.nio.channels.Selector;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntConsumer;
import java.util.function.IntPredicate;

/**
 * Opens a rank's control and monitor connections, and derives each peer's {@link PeerLiveness} from
 * the outcome. This class is thread-safe.
 */
public final class Reachability implements MonitorConnections.Listener {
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
  private static final long REDIAL_NANOS = 250_000_000;

  private static final int MOST_VISIBLE_MONITORED = 16;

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
  private final Map<Integer, Long> called = new ConcurrentHashMap<>();

  /** The time at which each peer last refused a connection or was found not to answer. */
  private final Map<Integer, Long> unanswering = new ConcurrentHashMap<>();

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
              && ProcessIdentity.isVisible(peerInfo.pid(), peerInfo.listenAddress().process()));
    }
  }

  private boolean isInThisProcess(int peer) {
    return peerInfos.get(peer).pid() == HostInfo.PID
        && peerInfos.get(peer).listenAddress().process()
            == peerInfos.get(rank).listenAddress().process();
  }

  /** Opens a control connection to a peer, unless one has existed or has been attempted. */
  void inquire(int peer) {
    if (!controlConnections.statuses().containsKey(peer)
        && !controlConnections.isGone(peer)
        && called.putIfAbsent(peer, System.nanoTime()) == null) {
      connectionManager.dial(peer, ConnectionManager.CONTROL);
    }
  }

  /**
   * Starts to monitor the peers whose rank differs from this one in one bit, and the first few
   * peers whose death this kernel can confirm. Local peers need no monitor connection.
   */
  void monitorContacts(IntPredicate isLocal) {
    visible.stream().filter(isLocal.negate()).limit(MOST_VISIBLE_MONITORED).forEach(this::monitor);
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
        .filter(peer -> visible.get(peer) && !unanswering.containsKey(peer))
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
      connectionManager.dial(peer, ConnectionManager.MONITOR);
    }
  }

  /**
   * Returns what is known for certain about a peer. Connects to the peer if it has no control
   * connection, and retries if that has failed.
   */
  public PeerLiveness liveness(int peer) {
    if (controlConnections.isGone(peer)) {
      return PeerLiveness.GONE;
    }
    boolean connected = controlConnections.isConnected(peer);
    Long failedAt = unanswering.get(peer);
    boolean answers = failedAt == null || System.nanoTime() - failedAt > UNREACHABLE_NANOS;
    if (connected && answers) {
      return PeerLiveness.REACHABLE;
    }
    PeerInfo peerInfo = peerInfos.get(peer);
    if (visible.get(peer)
        && ProcessIdentity.hasEnded(peerInfo.pid(), peerInfo.listenAddress().process())) {
      ConsensusState last = monitors.lastBallot(peer);
      if (last == null) {
        return PeerLiveness.DEAD;
      }
      controlConnections.publishGone(peer, last);
      return PeerLiveness.GONE;
    }
    redial(peer, connected);
    return answers ? PeerLiveness.REACHABLE : PeerLiveness.UNREACHABLE;
  }

  private void redial(int peer, boolean connected) {
    Long dialed = called.get(peer);
    if (dialed == null || System.nanoTime() - dialed > REDIAL_NANOS) {
      called.put(peer, System.nanoTime());
      if (connected) {
        monitor(peer);
      } else {
        connectionManager.dial(peer, ConnectionManager.CONTROL);
      }
    }
  }

  void show(ConsensusState ballot) {
    // The monitors come first: any state that a peer acts on must be recorded if this rank dies.
    monitors.show(ballot);
    controlConnections.show(ballot);
  }

  /** Takes ownership of a new control or monitor connection. */
  void add(Line line, Connection connection, Selector selector) {
    unanswering.remove(line.peer());
    if (line.lane() == ConnectionManager.CONTROL) {
      controlConnections.add(line.peer(), connection, selector);
    } else if (line.dialed()) {
      monitors.follow(line.peer(), connection, selector);
    } else {
      monitors.serve(connection, selector);
    }
  }

  /** Records that a connection attempt has gone unanswered for {@code nanos}. */
  void unanswered(Line line, long nanos) {
    if (line.lane() == ConnectionManager.MONITOR
        && nanos > KeepAlive.LIMIT.toNanos()
        && monitored.contains(line.peer())) {
      silent(line.peer()); // reported once per attempt, which may outlast the outage
    } else if (!line.carriesData() && nanos > UNANSWERED_NANOS) {
      unanswering.put(line.peer(), System.nanoTime());
    }
  }

  /** Records that a connection attempt has been abandoned. */
  void gaveUp(Line line) {
    if (!line.carriesData()) {
      unanswering.put(line.peer(), System.nanoTime());
    }
    if (line.lane() == ConnectionManager.MONITOR) {
      monitored.remove(line.peer());
    }
  }

  @Override
  public void silent(int peer) {
    unanswering.put(peer, System.nanoTime());
    monitored.remove(peer);
    onSilence.accept(peer);
  }

  @Override
  public void reset(int peer) {
    connectionManager.dial(peer, ConnectionManager.MONITOR);
  }
}
