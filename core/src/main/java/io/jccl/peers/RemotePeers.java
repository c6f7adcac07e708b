package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.net.FailureMessage;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.ListenAddress;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.RankStatus;
import io.jccl.peers.state.SharedRankState;
import io.jccl.settings.Settings;
import io.jccl.wait.MonotonicClock;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Gives one rank access to the ranks that it reaches by TCP: it holds the connections to them, and
 * tracks whether they are alive.
 *
 * <p>From init on, a rank has {@link ControlConnections} to the ranks whose number differs from its
 * own in one bit, and {@link MonitorConnections monitors} those of them that are not local peers.
 * It later adds a control connection to any rank for which it has to wait long.
 */
public final class RemotePeers implements AutoCloseable {
  /** The value of {@code NCCL_CROSS_NIC} with which each end of a link uses its own rail. */
  private static final int ANY_NIC = 1;

  /**
   * How long to wait for a failure message that explains a lost link, before blaming the link's
   * peer.
   */
  private static final long FAILURE_MESSAGE_WAIT_NANOS = 1_000_000_000;

  private record LinkLoss(String reason, long sinceNanos) {}

  private final int rank;
  private final List<PeerInfo> peerInfos;
  private final ConnectionManager connectionManager;
  private final Settings settings;
  private final Rails rdmaRails;
  private final Rails tcpRails;
  private final Rails pluginRails;
  private final boolean usesPlugin;
  private final ControlConnections controlConnections =
      new ControlConnections(new NetworkEventHandler());
  private final List<Integer> initialPeers = new ArrayList<>();
  private final Reachability reachability;

  /** The peers that no longer answer, each with the outcome of connecting to it. */
  private final Map<Integer, String> unreachable = new ConcurrentHashMap<>();

  /** The unreachable peers whose listener appears to be gone. */
  private final Set<Integer> vanished = ConcurrentHashMap.newKeySet();

  /** The peers whose link has ended while a call needed it. */
  private final Map<Integer, LinkLoss> linkLosses = new ConcurrentHashMap<>();

  /** Whether this rank was cut off when it lost each peer. Finding out takes up to two seconds. */
  private final Map<Integer, Boolean> cutOffByPeer = new ConcurrentHashMap<>();

  private final Map<Integer, String> rdmaPorts = new ConcurrentHashMap<>();
  private final Map<Integer, InetAddress> tcpAddresses = new ConcurrentHashMap<>();

  private final List<Runnable> failureHooks = new CopyOnWriteArrayList<>();
  private volatile Runnable extraWakeup = () -> {};
  private volatile Runnable beforeGoodbye = () -> {};
  private volatile @Nullable JcclException fault;
  private volatile @Nullable JcclException fatalError;
  private volatile @Nullable DescriptorShortage shortage;
  private volatile @Nullable SharedRankState sharedState;

  /**
   * Takes ownership of the connection manager, and starts to open the initial control and monitor
   * connections.
   */
  public RemotePeers(
      int rank,
      RankLayout layout,
      List<PeerInfo> peerInfos,
      ConnectionManager connectionManager,
      Settings settings) {
    this.settings = settings;
    this.rank = rank;
    this.peerInfos = peerInfos;
    this.connectionManager = connectionManager;
    rdmaRails = new Rails(layout, peer -> peerInfos.get(peer).rdmaPorts());
    tcpRails = new Rails(layout, peer -> peerInfos.get(peer).interfaces());
    pluginRails = new Rails(layout, peer -> peerInfos.get(peer).plugin().devices());
    String plugin = peerInfos.getFirst().plugin().name();
    usesPlugin =
        !plugin.isEmpty()
            && peerInfos.stream().allMatch(info -> info.plugin().name().equals(plugin));
    reachability =
        new Reachability(
            rank, peerInfos, connectionManager, controlConnections, this::dropSilentPeer);
    connectionManager.start(
        peerInfos.stream().map(PeerInfo::listenAddress).toList(), new NetworkEventHandler());
    for (int bits = rank; bits != 0; bits &= bits - 1) {
      initialPeers.add(rank ^ Integer.lowestOneBit(bits));
      ensureConnected(initialPeers.getLast());
    }
    reachability.monitorInitialPeers(peer -> layout.areLocalPeers(peer, rank));
  }

  /**
   * Returns the peers to which init has yet to connect. Throws if an initial control connection
   * cannot be made.
   */
  public List<Integer> unconnectedPeers() {
    JcclException failure = failure();
    if (failure != null) {
      throw failure;
    }
    List<Integer> unconnected =
        initialPeers.stream().filter(p -> !controlConnections.statuses().containsKey(p)).toList();
    for (int peer : unconnected) {
      if (unreachable.containsKey(peer)) {
        throw rankFailure(peer, unreachable.get(peer));
      }
    }
    return unconnected.isEmpty() ? reachability.pendingMonitors() : unconnected;
  }

  /**
   * Sets the shared state from which progress requests are answered, and whose rank is woken after
   * each event.
   */
  void attach(SharedRankState own) {
    sharedState = own;
  }

  public Reachability reachability() {
    return reachability;
  }

  PeerInfo peerInfo(int peer) {
    return peerInfos.get(peer);
  }

  /** Returns how many ranks have this rank's host name, and so probably share its cores. */
  public int ranksOnThisHost() {
    String host = peerInfos.get(rank).host();
    return (int) peerInfos.stream().filter(peer -> peer.host().equals(host)).count();
  }

  /** Returns the first address at which other ranks try to connect to this one. */
  public InetAddress address() {
    return peerInfos.get(rank).listenAddress().addresses().getFirst();
  }

  public Rails rdmaRails() {
    return rdmaRails;
  }

  public Rails pluginRails() {
    return pluginRails;
  }

  /**
   * Returns whether this end of a link over RDMA or a plug-in uses the peer's rail. By default both
   * ends use the rail of the rank that accepts the link, which for a one-way link is the receiver,
   * since a fabric may have no path between rails.
   */
  public boolean usesPeersRail(ConnectionId connectionId) {
    return connectionId.isOutgoing() && settings.get(Settings.CROSS_NIC) != ANY_NIC;
  }

  /** Returns whether all ranks have started the same network plug-in, which links then use. */
  public boolean usesPlugin() {
    return usesPlugin;
  }

  /** Returns the name of the network plug-in that a rank has started, or an empty text. */
  public String pluginOf(int peer) {
    return peerInfos.get(peer).plugin().name();
  }

  /** Returns a number that all ranks share, and that tells their communicator from others. */
  public long communicatorId() {
    ListenAddress first = peerInfos.getFirst().listenAddress();
    return 31 * (31 * first.networkStack() + first.processIdentity()) + first.port();
  }

  Rails tcpRails() {
    return tcpRails;
  }

  /** Returns the rails of the kind of link that a rank prefers. */
  Rails railsOf(int peer) {
    if (usesPlugin) {
      return pluginRails;
    }
    return peerInfos.get(peer).rdmaPorts().names().isEmpty() ? tcpRails : rdmaRails;
  }

  /** Starts to open a data connection, to the interface of the peer's rail if it has named one. */
  public void connect(ConnectionId connectionId) {
    connectionManager.connect(
        connectionId,
        tcpRails.of(connectionId.peer(), connectionId).map(InetAddress::ofLiteral).orElse(null));
  }

  /**
   * Takes a data connection's socket, or returns null if it is not connected yet. If it never will
   * be, the link is recorded as lost.
   */
  public @Nullable SocketChannel takeSocket(ConnectionId connectionId) {
    SocketChannel socket = hasSocket(connectionId) ? connectionManager.take(connectionId) : null;
    if (socket != null && connectionId.isOutgoing()) {
      tcpAddresses.put(connectionId.peer(), socket.socket().getLocalAddress());
    }
    return socket;
  }

  /** Returns this rank's address on the latest TCP link that it has opened to a peer. */
  public Optional<InetAddress> tcpAddress(int peer) {
    return Optional.ofNullable(tcpAddresses.get(peer));
  }

  /**
   * Returns whether {@link #takeSocket} would return a socket, and likewise records a lost link.
   */
  public boolean hasSocket(ConnectionId connectionId) {
    String unreachableReason = unreachable.isEmpty() ? null : unreachable.get(connectionId.peer());
    boolean cannotConnect =
        unreachableReason != null
            || (!connectionId.isOutgoing() && controlConnections.hasClosed(connectionId.peer()));
    boolean isReady = connectionManager.has(connectionId);
    if (!isReady && cannotConnect) {
      recordLinkLoss(
          connectionId.peer(), unreachableReason != null ? unreachableReason : "has gone");
    }
    return isReady;
  }

  /** Returns the settings with which this rank was initialized. */
  public Settings settings() {
    return settings;
  }

  /** See {@link ConnectionManager#connectForRdma}. */
  public void connectForRdma(ConnectionId connectionId) {
    connectionManager.connectForRdma(connectionId);
  }

  /**
   * Registers the handler that sets up the RDMA links of the host or the proxy.
   *
   * @param onFailure runs when this rank fails, before a call returns its buffers to the user
   */
  public void setRdmaNegotiator(
      LinkOwner owner, BiConsumer<ConnectionId, Connection> negotiator, Runnable onFailure) {
    failureHooks.add(onFailure);
    connectionManager.setRdmaNegotiator(owner, negotiator);
  }

  /**
   * Sets a callback that wakes a second thread when a connection is made or lost, or a rank fails.
   */
  public void setExtraWakeup(Runnable wake) {
    extraWakeup = wake;
  }

  /** Records the RDMA device and port of a link to a peer. */
  public void recordRdmaPort(int peer, String rdmaPort) {
    rdmaPorts.put(peer, rdmaPort);
  }

  /** Returns the device and port of the latest RDMA link to a peer, if there is one. */
  public Optional<String> rdmaPortName(int peer) {
    return Optional.ofNullable(rdmaPorts.get(peer));
  }

  /** Records that a call needs a link that has ended. */
  public void recordLinkLoss(int peer, String reason) {
    linkLosses.putIfAbsent(peer, new LinkLoss(reason, MonotonicClock.nanoTime()));
  }

  /** Records that a TCP link has ended. {@code local} is this rank's end of it. */
  public void recordLinkLoss(int peer, InetAddress local, IOException cause) {
    String reason =
        Connection.isTimeout(cause)
            ? "does not answer rank %d on %s: its machine or that network is down"
                .formatted(
                    rank,
                    InterfaceSelector.withAddress(local)
                        .map(Object::toString)
                        .orElse(local.getHostAddress()))
            : "has closed its communicator or died";
    recordLinkLoss(peer, reason + " (" + cause.getMessage() + ")");
  }

  /**
   * Returns this rank's own network error, or else the first known failure of any rank, or null.
   */
  public @Nullable JcclException failure() {
    FailureMessage failure = controlConnections.failure();
    JcclException own = fault;
    return own == null && failure != null ? withRdmaPort(failure).exception() : own;
  }

  private FailureMessage withRdmaPort(FailureMessage failure) {
    List<Integer> culprits = failure.culprits();
    return culprits.isEmpty() || failure.kind() != FailureMessage.FailureKind.RANK_FAILED
        ? failure
        : new FailureMessage(
            failure.kind(), culprits, withRdmaPort(culprits.getFirst(), failure.text()));
  }

  /** Appends the RDMA port that leads to a peer to a message, unless that mentions RDMA already. */
  private String withRdmaPort(int peer, String text) {
    String rdmaPort = rdmaPorts.get(peer);
    return rdmaPort == null || text.contains("RDMA")
        ? text
        : text + "; rank " + rank + " reached it by RDMA on " + rdmaPort;
  }

  /**
   * Returns the exception to throw for a lost link to a peer, once its cause is known; else null.
   */
  @Nullable JcclException failureIfLinkLost(int peer) {
    LinkLoss loss = linkLosses.isEmpty() ? null : linkLosses.get(peer);
    if (loss == null) {
      return null;
    }
    JcclException departure = failureIfDeparted(peer);
    boolean unexplained =
        departure == null
            && MonotonicClock.nanoTime() - loss.sinceNanos > FAILURE_MESSAGE_WAIT_NANOS;
    return unexplained ? unreachableFailure(peer, loss.reason) : departure;
  }

  /**
   * Returns the exception for a send to a peer if the peer is known to have closed, or any rank to
   * have failed; else null.
   */
  @Nullable JcclException failureIfDeparted(int peer) {
    // Read this first: a rank that fails reports the failure before it closes.
    boolean closed = controlConnections.hasClosed(peer);
    JcclException failure = failure();
    return failure == null && closed ? rankFailure(peer, Peers.CLOSED) : failure;
  }

  /** Opens a control connection to a peer, unless one has existed or has been attempted. */
  void ensureConnected(int peer) {
    reachability.ensureConnected(peer);
  }

  RankStatus status(int peer) {
    return controlConnections.statuses().getOrDefault(peer, RankStatus.INITIAL);
  }

  void publish(RankStatus status) {
    controlConnections.publish(status);
  }

  /**
   * Returns a peer's apparent state, for messages. Consensus must use {@link PeerLivenessState}.
   */
  PeerState peerState(int peer) {
    PeerState reported = controlConnections.peerState(peer);
    // If a control connection is still open, it will show whether the peer closed or died.
    return reported == PeerState.ALIVE
            && vanished.contains(peer)
            && !controlConnections.isConnected(peer)
        ? PeerState.DEAD
        : reported;
  }

  /** Tells other machines that a local peer has died or closed, with its final consensus state. */
  public void publishGone(int peer, ConsensusState last) {
    controlConnections.publishGone(peer, last);
  }

  /**
   * Sets an action to run before this rank says goodbye, while it can still call {@link
   * #publishGone}.
   */
  public void setBeforeGoodbye(Runnable last) {
    beforeGoodbye = last;
  }

  /** See {@link ControlConnections#latestEpochPeer}. */
  public int latestEpochPeer() {
    return controlConnections.latestEpochPeer();
  }

  /** Returns the lasting local error that keeps this rank from making connections, or null. */
  public @Nullable JcclException lastingFault() {
    DescriptorShortage current = shortage;
    return current != null && current.isLasting() ? current.error() : fatalError;
  }

  ConsensusState consensusState(int peer) {
    ensureConnected(peer);
    return controlConnections.consensusState(peer);
  }

  void publish(ConsensusState consensusState) {
    reachability.publish(consensusState);
  }

  /** Requests a peer's progress report. Returns the request's id. */
  public long requestReport(int peer) {
    ensureConnected(peer);
    return controlConnections.requestReport(peer);
  }

  /** Returns a peer's latest known report, and asks for a newer one. */
  @Nullable ProgressReport latestReport(int peer) {
    reachability.monitor(peer); // An unacknowledged request suspends keep-alive.
    ensureConnected(peer);
    controlConnections.refreshReport(peer);
    return controlConnections.reportFor(peer, 0);
  }

  /**
   * Returns the peer's report for the given request or a later one, or null if none has arrived.
   */
  public @Nullable ProgressReport reportFor(int peer, long requestId) {
    return controlConnections.reportFor(peer, requestId);
  }

  public void announceFailure(FailureMessage failure) {
    failureHooks.forEach(Runnable::run);
    controlConnections.broadcastFailure(failure);
    extraWakeup.run();
  }

  /**
   * Returns the mismatch if a connected peer has stalled in a different collective with the same
   * sequence number, or else null.
   */
  public @Nullable MismatchException findMismatch(Call call) {
    for (Map.Entry<Integer, RankStatus> each : controlConnections.statuses().entrySet()) {
      RankStatus other = each.getValue();
      if (other.signature() != 0
          && CallSignature.number(other.signature()) == CallSignature.number(call.signature)
          && (other.signature() != call.signature || other.count() != call.count)) {
        return CallSignature.mismatch(
            rank, call.signature, call.count, each.getKey(), other.signature(), other.count());
      }
    }
    return null;
  }

  /** See {@link ConnectionManager#describePendingAttempts}. */
  public String describePendingAttempts(boolean withMonitors) {
    return connectionManager.describePendingAttempts(withMonitors);
  }

  private String describe(int peer) {
    return HostInfo.describe(peer, peerInfos.get(peer).pid(), peerInfos.get(peer).host());
  }

  private RankFailedException rankFailure(int peer, String what) {
    return new RankFailedException(List.of(peer), describe(peer) + " " + withRdmaPort(peer, what));
  }

  /**
   * Returns the exception for a peer that this rank cannot reach. It names this rank instead if no
   * other machine answers either. A machine that receives nothing may still be able to send, and
   * would otherwise make the whole job blame a healthy peer.
   */
  private RankFailedException unreachableFailure(int peer, String what) {
    RankFailedException peerFailure = rankFailure(peer, what);
    if (!cutOffByPeer.computeIfAbsent(peer, connectionManager::isCutOff)) {
      return peerFailure;
    }
    String cutOff =
        " is cut off: no other machine answers it, so either its own network is down or those"
            + " machines are. It first found that ";
    return new RankFailedException(
        List.of(rank), describe(rank) + cutOff + peerFailure.getMessage());
  }

  @Override
  public void close() {
    beforeGoodbye.run();
    controlConnections.sendGoodbye();
    connectionManager.close();
  }

  private void dropSilentPeer(int peer) {
    controlConnections.dropSilentPeer(peer);
    wakeRank();
  }

  private void wakeRank() {
    SharedRankState own = sharedState;
    if (own != null) {
      own.raiseFailureFlag();
    }
    extraWakeup.run();
  }

  private final class NetworkEventHandler
      implements ConnectionManager.ConnectionListener, ControlConnections.ControlListener {
    @Override
    public void onControlConnection(
        ConnectionId connectionId, Connection connection, Selector selector) {
      vanished.remove(connectionId.peer());
      reachability.add(connectionId, connection, selector);
    }

    @Override
    public void onDataConnection() {
      onEvent();
    }

    @Override
    public void onUnanswered(ConnectionId connectionId, long nanos) {
      reachability.onUnanswered(connectionId, nanos);
    }

    @Override
    public void onUnreachable(ConnectionId connectionId, String description, boolean refused) {
      reachability.onAttemptAbandoned(connectionId);
      int peer = connectionId.peer();
      // No call needs a monitor connection, and its peer may simply have closed.
      if (connectionId.tag() != ConnectionManager.MONITOR) {
        if (refused) {
          vanished.add(peer);
        }
        unreachable.put(
            peer, "has gone, or cannot be reached from rank " + rank + " at " + description);
        onEvent();
      }
    }

    @Override
    public void onSilentRail(int peer, InetAddress local, IOException cause) {
      recordLinkLoss(peer, local, cause);
      onEvent();
    }

    @Override
    public void onEarlyClose(int peer) {
      vanished.add(peer);
      unreachable.putIfAbsent(peer, "has closed its communicator or died");
    }

    @Override
    public void onDescriptorShortage(JcclException error) {
      DescriptorShortage before = shortage;
      shortage = before == null ? DescriptorShortage.start(error) : before.seenAgain(error);
      if (failure() == null) {
        fail(error);
      }
    }

    @Override
    public void onFatalError(Throwable cause) {
      JcclException lost = Errors.internal("the network thread failed: " + cause, cause);
      fatalError = lost;
      fail(lost); // otherwise the peers would report this rank as dead
    }

    private void fail(JcclException cause) {
      fault = cause;
      controlConnections.broadcastFailure(FailureMessage.of(cause, rank));
      onEvent();
    }

    @Override
    public FailureMessage silenceFailure(int peer) {
      String what = "does not answer rank " + rank + ": its machine or the network is down";
      return FailureMessage.of(unreachableFailure(peer, what), rank);
    }

    @Override
    public FailureMessage deathFailure(int peer) {
      return FailureMessage.of(rankFailure(peer, Peers.DEAD), rank);
    }

    @Override
    public ProgressReport report() {
      SharedRankState own = sharedState;
      return own == null ? ProgressReport.INITIAL : own.report();
    }

    @Override
    public void onEvent() {
      wakeRank();
    }
  }
}
