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
 * One rank's view of the ranks that it reaches by TCP: its connections to them, and their fate.
 *
 * <p>From init on, a rank has {@link ControlConnections} with those whose number differs from its
 * own in one bit, and {@link MonitorConnections monitors} those of them that are not local peers.
 * Later it adds a contact to any rank for which it has to wait long.
 */
public final class RemotePeers implements AutoCloseable {
  /** How long to wait for word of why a connection has ended, before blaming its other end. */
  private static final long EXPLANATION_NANOS = 1_000_000_000;

  private record Loss(String how, long since) {}

  private final int rank;
  private final List<PeerInfo> peerInfos;
  private final ConnectionManager connectionManager;
  private final Settings settings;
  private final ControlConnections controlConnections = new ControlConnections(new Ears());
  private final List<Integer> founders = new ArrayList<>();
  private final Reachability reachability;

  /** Peers that no longer answer, and what came of calling them. */
  private final Map<Integer, String> unreachable = new ConcurrentHashMap<>();

  /** Those of them whose listener seems to have gone. */
  private final Set<Integer> vanished = ConcurrentHashMap.newKeySet();

  /** Peers whose link has ended while a call needed it. */
  private final Map<Integer, Loss> losses = new ConcurrentHashMap<>();

  private final Map<Integer, String> places = new ConcurrentHashMap<>();

  private final List<Runnable> halts = new CopyOnWriteArrayList<>();
  private volatile Runnable echo = () -> {};
  private volatile Runnable beforeGoodbye = () -> {};
  private volatile @Nullable JcclException fault;
  private volatile @Nullable JcclException breakdown;
  private volatile @Nullable DescriptorShortage shortage;
  private volatile @Nullable SharedRankState sharedState;

  /** Takes over the switchboard, and starts to make the first contacts and monitor connections. */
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

  /** The peers to which init has yet to connect. Throws if a first contact cannot be made. */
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

  /** Answers questions from this board, and rings its bell after each piece of news. */
  void attach(SharedRankState own) {
    sharedState = own;
  }

  public Reachability reachability() {
    return reachability;
  }

  PeerInfo peerInfo(int peer) {
    return peerInfos.get(peer);
  }

  /** The address at which other ranks call this one first. */
  public InetAddress address() {
    return peerInfos.get(rank).listenAddress().addresses().getFirst();
  }

  public void dial(Line line) {
    connectionManager.dial(line.peer(), line.lane());
  }

  /** The line's socket, or null if it is not there yet; if it never will be, the peer is lost. */
  public @Nullable SocketChannel take(Line line) {
    return has(line) ? connectionManager.take(line) : null;
  }

  /** The same, but leaves the socket where it is. */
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

  /** Those that this rank came with. */
  public Settings settings() {
    return settings;
  }

  /** As {@link ConnectionManager#propose}. */
  public void propose(Line line) {
    connectionManager.propose(line);
  }

  /**
   * Names the part that makes one side's links by RDMA.
   *
   * @param halt runs when this rank fails, before a call gives its buffers back
   */
  public void negotiateWith(Side side, BiConsumer<Line, Connection> negotiator, Runnable halt) {
    halts.add(halt);
    connectionManager.negotiateWith(side, negotiator);
  }

  /** Wakes a second sleeper too, when a connection is made or lost, or a rank has failed. */
  public void tellNewsTo(Runnable wake) {
    echo = wake;
  }

  /** Notes the device and port of a link to a peer. */
  public void notePath(int peer, String place) {
    places.put(peer, place);
  }

  /** Those of the latest RDMA link to a peer, if there is one. */
  public Optional<String> rdmaPlace(int peer) {
    return Optional.ofNullable(places.get(peer));
  }

  /** Notes that a call needs a link that has ended. */
  public void lose(int peer, String how) {
    losses.putIfAbsent(peer, new Loss(how, System.nanoTime()));
  }

  /** The first failure of any rank that is known here, or what has broken the switchboard. */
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

  /** Adds the way to a peer to what is said of it, unless that tells of a way already. */
  private String withPath(int peer, String text) {
    String place = places.get(peer);
    return place == null || text.contains("RDMA")
        ? text
        : text + "; rank " + rank + " reached it by RDMA on " + place;
  }

  /** Why a peer will not do what this rank is waiting for, if that is known. */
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
   * Why nothing more can be sent to a peer, if it is known to have closed or any rank to have
   * failed.
   */
  @Nullable JcclException departure(int peer) {
    boolean closed =
        controlConnections.hasClosed(peer); // first: a rank that fails says so before it closes
    JcclException failure = failure();
    return failure == null && closed ? blame(peer, Peers.CLOSED) : failure;
  }

  /** Makes contact with a peer, unless there is one. */
  void inquire(int peer) {
    reachability.inquire(peer);
  }

  RankStatus status(int peer) {
    return controlConnections.statuses().getOrDefault(peer, RankStatus.PLAIN);
  }

  void show(RankStatus status) {
    controlConnections.show(status);
  }

  /**
   * What seems to have become of a peer, for messages. An agreement needs its {@link PeerLiveness}.
   */
  Presence presence(int peer) {
    Presence heard = controlConnections.presence(peer);
    // A contact that is still open has yet to tell whether the peer closed or died.
    return heard == Presence.HERE
            && vanished.contains(peer)
            && !controlConnections.isConnected(peer)
        ? Presence.DEAD
        : heard;
  }

  /** Tells other machines that a local peer has died or closed, and what it showed last. */
  public void vouch(int peer, ConsensusState last) {
    controlConnections.publishGone(peer, last);
  }

  /** Has {@code last} run before this rank says goodbye, when it can still {@link #vouch}. */
  public void beforeGoodbye(Runnable last) {
    beforeGoodbye = last;
  }

  /** As {@link ControlConnections#furthestPeer}. */
  public int furthestPeer() {
    return controlConnections.furthestPeer();
  }

  /** Why this rank cannot make connections, if the cause is its own and does not pass. */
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

  /** Asks a peer where it is. Returns the number of the question. */
  public long ask(int peer) {
    inquire(peer);
    return controlConnections.ask(peer);
  }

  /** The peer's answer to that question or a later one, if it has come. */
  public @Nullable ProgressReport answer(int peer, long question) {
    return controlConnections.answer(peer, question);
  }

  public void announce(FailureMessage failure) {
    halts.forEach(Runnable::run);
    controlConnections.spread(failure);
    echo.run();
  }

  /** The mismatch, if a contact has stalled in another collective of the same number. */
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

  /** As {@link ConnectionManager#obstacles}. */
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
      if (line.lane()
          != ConnectionManager.MONITOR) { // no call needs one, and the peer may have closed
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
      JcclException lost = Errors.internal("lost the network: " + cause, cause);
      breakdown = lost;
      fail(lost); // or the others would take it for a death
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
