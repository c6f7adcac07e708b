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
 * Dials a rank's control and monitor connections, and tells each peer's {@link PeerLiveness} from
 * what comes of them. Any thread may use this.
 */
public final class Reachability implements MonitorConnections.Listener {
  /** How long a dial may go unanswered before an agreement stops waiting for its peer. */
  private static final long UNANSWERED_NANOS = 3_000_000_000L;

  /**
   * How long a peer then counts as unreachable. The next dial has failed by then, if it still is.
   */
  private static final long UNREACHABLE_NANOS = UNANSWERED_NANOS + 1_000_000_000;

  /** How often an agreement dials a peer that has refused. */
  private static final long REDIAL_NANOS = 250_000_000;

  private static final int MOST_VISIBLE_MONITORED = 16;

  private final int rank;
  private final List<PeerInfo> peerInfos;
  private final ConnectionManager connectionManager;
  private final ControlConnections controlConnections;
  private final IntConsumer onSilence;
  private final MonitorConnections monitors = new MonitorConnections(this);
  private final Set<Integer> monitored = ConcurrentHashMap.newKeySet();

  /** Peers in other processes whose end this machine's kernel can confirm. */
  private final BitSet visible = new BitSet();

  /** When each peer was last dialed for a contact. */
  private final Map<Integer, Long> called = new ConcurrentHashMap<>();

  /** When each peer last refused a dial, or was found not to answer. */
  private final Map<Integer, Long> unanswering = new ConcurrentHashMap<>();

  /** Must be made during init, while all peers are alive. */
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

  /** Makes contact with a peer, unless there has been one or an attempt at one. */
  void inquire(int peer) {
    if (!controlConnections.statuses().containsKey(peer)
        && !controlConnections.isGone(peer)
        && called.putIfAbsent(peer, System.nanoTime()) == null) {
      connectionManager.dial(peer, ConnectionManager.CONTROL);
    }
  }

  /**
   * Starts to monitor the first contacts, and the first few peers whose death this kernel can
   * prove. Local peers need no connection for that.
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
   * The visible peers whose monitor connections are still being made. Init waits for these, since a
   * peer that dies without one leaves no last ballot, and then still counts towards the quorum.
   */
  List<Integer> pendingMonitors() {
    return monitored.stream()
        .filter(peer -> visible.get(peer) && !unanswering.containsKey(peer))
        .filter(peer -> !monitors.hasHeardFrom(peer))
        .sorted()
        .toList();
  }

  /** Has the kernel find out if a peer's machine is silent, now or later. */
  public void monitor(int peer) {
    if (!isInThisProcess(peer) && monitored.add(peer)) {
      connectionManager.dial(peer, ConnectionManager.MONITOR);
    }
  }

  /** What is certain of a peer. Dials it if there is no contact, and again if that has failed. */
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
    monitors.show(ballot); // first: what a contact acts on must be on record if this rank dies
    controlConnections.show(ballot);
  }

  /** Takes over a new control or monitor connection. */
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

  /** Notes that nothing has taken a dial for so long. */
  void unanswered(Line line, long nanos) {
    if (line.lane() == ConnectionManager.MONITOR
        && nanos > KeepAlive.LIMIT.toNanos()
        && monitored.contains(line.peer())) {
      silent(line.peer()); // once for each dial, which may outlast the outage
    } else if (!line.carriesData() && nanos > UNANSWERED_NANOS) {
      unanswering.put(line.peer(), System.nanoTime());
    }
  }

  /** Notes that a dial has been given up. */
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
