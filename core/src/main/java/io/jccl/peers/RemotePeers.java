package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.ConnectionManager.Side;
import io.jccl.net.FailureMessage;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.peers.LocalPeers.Presence;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.RankStatus;
import io.jccl.peers.state.SharedRankState;
import io.jccl.settings.Settings;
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
  /**
   * How long to wait for a failure message that explains a lost link, before blaming the link's
   * peer.
   */
  private static final long EXPLANATION_NANOS = 1_000_000_000;

  private record Loss(String how, long since) {}

  private final int rank;
  private final List<PeerInfo> peerInfos;
  private final ConnectionManager connectionManager;
  private final Settings settings;
  private final ControlConnections controlConnections = new ControlConnections(new Ears());
  private final List<Integer> founders = new ArrayList<>();
  private final Reachability reachability;

  /** The peers that no longer answer, each with the outcome of connecting to it. */
  private final Map<Integer, String> unreachable = new ConcurrentHashMap<>();

  /** The unreachable peers whose listener appears to be gone. */
  private final Set<Integer> vanished = ConcurrentHashMap.newKeySet();

  /** The peers whose link has ended while a call needed it. */
  private final Map<Integer, Loss> losses = new ConcurrentHashMap<>();

  private final Map<Integer, String> places = new ConcurrentHashMap<>();

  private final List<Runnable> halts = new CopyOnWriteArrayList<>();
  private volatile Runnable echo = () -> {};
  private volatile Runnable beforeGoodbye = () -> {};
  private volatile @Nullable JcclException fault;
  private volatile @Nullable JcclException breakdown;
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
    reachability =
        new Reachability(rank, peerInfos, connectionManager, controlConnections, this::cutOff);
    connectionManager.start(peerInfos.stream().map(PeerInfo::listenAddress).toList(), new Ears());
    for (int bits = rank; bits != 0; bits &= bits - 1) {
      founders.add(rank ^ Integer.lowestOneBit(bits));
      inquire(founders.getLast());
    }
    reachability.monitorContacts(peer -> layout.areNeighbours(peer, rank));
  }

  /**
   * Returns the peers to which init has yet to connect. Throws if an initial control connection
   * cannot be made.
   */
  public List<Integer> unlinked() {
    JcclException failure = failure();
    if (failure != null) {
      throw failure;
    }
    List<Integer> left =
        founders.stream().filter(p -> !controlConnections.statuses().containsKey(p)).toList();
    for (int peer : left) {
      if (unreachable.containsKey(peer)) {
        throw blame(peer, unreachable.get(peer));
      }
    }
    return left.isEmpty() ? reachability.pendingMonitors() : left;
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

  /** Returns the first address at which other ranks try to connect to this one. */
  public InetAddress address() {
    return peerInfos.get(rank).listenAddress().addresses().getFirst();
  }

  public void dial(Line line) {
    connectionManager.dial(line.peer(), line.lane());
  }

  /**
   * Takes a data connection's socket, or returns null if it is not connected yet. If it never will
   * be, the link is recorded as lost.
   */
  public @Nullable SocketChannel take(Line line) {
    return has(line) ? connectionManager.take(line) : null;
  }

  /** Returns whether {@link #take} would return a socket, and likewise records a lost link. */
  public boolean has(Line line) {
    String gone = unreachable.isEmpty() ? null : unreachable.get(line.peer());
    boolean hopeless =
        gone != null || (!line.dialed() && controlConnections.hasClosed(line.peer()));
    boolean there = connectionManager.has(line);
    if (!there && hopeless) {
      lose(line.peer(), gone != null ? gone : "has gone");
    }
    return there;
  }

  /** Returns the settings with which this rank was initialized. */
  public Settings settings() {
    return settings;
  }

  /** See {@link ConnectionManager#propose}. */
  public void propose(Line line) {
    connectionManager.propose(line);
  }

  /**
   * Registers the handler that sets up the RDMA links of the host or the proxy.
   *
   * @param halt runs when this rank fails, before a call returns its buffers to the user
   */
  public void negotiateWith(Side side, BiConsumer<Line, Connection> negotiator, Runnable halt) {
    halts.add(halt);
    connectionManager.negotiateWith(side, negotiator);
  }

  /**
   * Sets a callback that wakes a second thread when a connection is made or lost, or a rank fails.
   */
  public void tellNewsTo(Runnable wake) {
    echo = wake;
  }

  /** Records the RDMA device and port of a link to a peer. */
  public void notePath(int peer, String place) {
    places.put(peer, place);
  }

  /** Returns the device and port of the latest RDMA link to a peer, if there is one. */
  public Optional<String> rdmaPlace(int peer) {
    return Optional.ofNullable(places.get(peer));
  }

  /** Records that a call needs a link that has ended. */
  public void lose(int peer, String how) {
    losses.putIfAbsent(peer, new Loss(how, System.nanoTime()));
  }

  /**
   * Returns this rank's own network error, or else the first known failure of any rank, or null.
   */
  public @Nullable JcclException failure() {
    FailureMessage failure = controlConnections.failure();
    JcclException own = fault;
    return own == null && failure != null ? withPath(failure).exception() : own;
  }

  private FailureMessage withPath(FailureMessage failure) {
    List<Integer> culprits = failure.culprits();
    return culprits.isEmpty() || failure.sort() != FailureMessage.Sort.RANK_FAILED
        ? failure
        : new FailureMessage(
            failure.sort(), culprits, withPath(culprits.getFirst(), failure.text()));
  }

  /** Appends the RDMA port that leads to a peer to a message, unless that mentions RDMA already. */
  private String withPath(int peer, String text) {
    String place = places.get(peer);
    return place == null || text.contains("RDMA")
        ? text
        : text + "; rank " + rank + " reached it by RDMA on " + place;
  }

  /**
   * Returns the exception to throw for a lost link to a peer, once its cause is known; else null.
   */
  @Nullable JcclException absence(int peer) {
    Loss loss = losses.isEmpty() ? null : losses.get(peer);
    if (loss == null) {
      return null;
    }
    JcclException departure = departure(peer);
    boolean unexplained = departure == null && System.nanoTime() - loss.since > EXPLANATION_NANOS;
    return unexplained ? blame(peer, loss.how) : departure;
  }

  /**
   * Returns the exception for a send to a peer if the peer is known to have closed, or any rank to
   * have failed; else null.
   */
  @Nullable JcclException departure(int peer) {
    // Read this first: a rank that fails reports the failure before it closes.
    boolean closed = controlConnections.hasClosed(peer);
    JcclException failure = failure();
    return failure == null && closed ? blame(peer, Peers.CLOSED) : failure;
  }

  /** Opens a control connection to a peer, unless one has existed or has been attempted. */
  void inquire(int peer) {
    reachability.inquire(peer);
  }

  RankStatus status(int peer) {
    return controlConnections.statuses().getOrDefault(peer, RankStatus.PLAIN);
  }

  void show(RankStatus status) {
    controlConnections.show(status);
  }

  /** Returns a peer's apparent state, for messages. Consensus must use {@link PeerLiveness}. */
  Presence presence(int peer) {
    Presence heard = controlConnections.presence(peer);
    // If a control connection is still open, it will show whether the peer closed or died.
    return heard == Presence.HERE
            && vanished.contains(peer)
            && !controlConnections.isConnected(peer)
        ? Presence.DEAD
        : heard;
  }

  /** Tells other machines that a local peer has died or closed, with its final consensus state. */
  public void vouch(int peer, ConsensusState last) {
    controlConnections.publishGone(peer, last);
  }

  /**
   * Sets an action to run before this rank says goodbye, while it can still call {@link #vouch}.
   */
  public void beforeGoodbye(Runnable last) {
    beforeGoodbye = last;
  }

  /** See {@link ControlConnections#furthestPeer}. */
  public int furthestPeer() {
    return controlConnections.furthestPeer();
  }

  /** Returns the lasting local error that keeps this rank from making connections, or null. */
  public @Nullable JcclException lastingFault() {
    DescriptorShortage lack = shortage;
    return lack != null && lack.isLasting() ? lack.error() : breakdown;
  }

  ConsensusState ballot(int peer) {
    inquire(peer);
    return controlConnections.ballot(peer);
  }

  void show(ConsensusState ballot) {
    reachability.show(ballot);
  }

  /** Requests a peer's progress report. Returns the request's id. */
  public long ask(int peer) {
    inquire(peer);
    return controlConnections.ask(peer);
  }

  /**
   * Returns the peer's report for the given request or a later one, or null if none has arrived.
   */
  public @Nullable ProgressReport answer(int peer, long question) {
    return controlConnections.answer(peer, question);
  }

  public void announce(FailureMessage failure) {
    halts.forEach(Runnable::run);
    controlConnections.spread(failure);
    echo.run();
  }

  /**
   * Returns the mismatch if a connected peer has stalled in a different collective with the same
   * sequence number, or else null.
   */
  public @Nullable MismatchException disagreement(Call call) {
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

  /** See {@link ConnectionManager#obstacles}. */
  public String obstacles(boolean withMonitors) {
    return connectionManager.obstacles(withMonitors);
  }

  private String describe(int peer) {
    return HostInfo.describe(peer, peerInfos.get(peer).pid(), peerInfos.get(peer).host());
  }

  private RankFailedException blame(int peer, String what) {
    return new RankFailedException(List.of(peer), describe(peer) + " " + withPath(peer, what));
  }

  @Override
  public void close() {
    beforeGoodbye.run();
    controlConnections.sayGoodbye();
    connectionManager.close();
  }

  private void cutOff(int peer) {
    controlConnections.cutOff(peer);
    signalNews();
  }

  private void signalNews() {
    SharedRankState own = sharedState;
    if (own != null) {
      own.signalNews();
    }
    echo.run();
  }

  private final class Ears implements ConnectionManager.Operator, ControlConnections.Listener {
    @Override
    public void contact(Line line, Connection connection, Selector selector) {
      vanished.remove(line.peer());
      reachability.add(line, connection, selector);
    }

    @Override
    public void connected() {
      news();
    }

    @Override
    public void unanswered(Line line, long nanos) {
      reachability.unanswered(line, nanos);
    }

    @Override
    public void unreachable(Line line, String account, boolean refused) {
      reachability.gaveUp(line);
      int peer = line.peer();
      // No call needs a monitor connection, and its peer may simply have closed.
      if (line.lane() != ConnectionManager.MONITOR) {
        if (refused) {
          vanished.add(peer);
        }
        unreachable.put(
            peer, "has gone, or cannot be reached from rank " + rank + " at " + account);
        news();
      }
    }

    @Override
    public void hungUp(int peer) {
      vanished.add(peer);
      unreachable.putIfAbsent(peer, "has closed its communicator or died");
    }

    @Override
    public void lacks(JcclException error) {
      DescriptorShortage before = shortage;
      shortage = before == null ? DescriptorShortage.beginning(error) : before.seenAgain(error);
      if (failure() == null) {
        fail(error);
      }
    }

    @Override
    public void broke(Throwable cause) {
      JcclException lost = Errors.internal("the network thread failed: " + cause, cause);
      breakdown = lost;
      fail(lost); // otherwise the peers would report this rank as dead
    }

    private void fail(JcclException cause) {
      fault = cause;
      controlConnections.spread(FailureMessage.of(cause, rank));
      news();
    }

    @Override
    public FailureMessage silence(int peer) {
      String what = "does not answer rank " + rank + ": its machine or the network is down";
      return FailureMessage.of(blame(peer, what), rank);
    }

    @Override
    public FailureMessage death(int peer) {
      return FailureMessage.of(blame(peer, Peers.DEAD), rank);
    }

    @Override
    public ProgressReport report() {
      SharedRankState own = sharedState;
      return own == null ? ProgressReport.BLANK : own.report();
    }

    @Override
    public void news() {
      signalNews();
    }
  }
}
