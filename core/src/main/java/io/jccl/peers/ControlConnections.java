package io.jccl.peers;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.jccl.net.Connection;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.Frame.FrameKind;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.RankStatus;
import io.jccl.wait.MonotonicClock;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.EOFException;
import java.io.IOException;
import java.nio.channels.Selector;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Manages a rank's TCP control connections, and keeps the peer state that has arrived on them.
 *
 * <p>Each connection starts with the sender's {@link RankStatus} and {@link ConsensusState}, and
 * then carries every change of them. A rank forwards the first failure that it learns of, so that
 * the failure reaches all ranks. This class is thread-safe.
 */
final class ControlConnections {
  /**
   * Supplies the messages that the connections need from their owner, and receives their events.
   */
  interface ControlListener {
    /** Returns the failure to report when a peer's connection ends without a goodbye. */
    FailureMessage deathFailure(int peer);

    /** Called when a peer's connection ends before its first frame. */
    void onEarlyClose(int peer);

    /**
     * Returns the failure to report when a peer's machine stops answering. This may block for two
     * seconds, and is called with no lock held.
     */
    FailureMessage silenceFailure(int peer);

    /** Returns this rank's current progress. */
    ProgressReport report();

    void onEvent();
  }

  private record ReportResponse(long request, ProgressReport report) implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeLong(request);
      report.writeTo(out);
    }

    static ReportResponse readFrom(DataInput in) throws IOException {
      return new ReportResponse(in.readLong(), ProgressReport.readFrom(in));
    }
  }

  private static final long GOODBYE_TIMEOUT_NANOS = 1_000_000_000;

  private final ControlListener listener;

  /** The open connections, each mapped to its peer's rank. */
  private final Map<Connection, Integer> connections = new LinkedHashMap<>(); // guarded by this

  private final Map<Integer, RankStatus> statuses = new ConcurrentHashMap<>();
  private final Map<Integer, ConsensusState> consensusStates = new ConcurrentHashMap<>();
  private final Map<Integer, ReportResponse> responses = new ConcurrentHashMap<>();

  /** How each peer appears to have left. A reset connection looks like a death, but is no proof. */
  private final Map<Integer, PeerState> departures = new ConcurrentHashMap<>();

  /** The peers that have certainly died, closed or withdrawn, and whose final state is known. */
  private final Set<Integer> gone = ConcurrentHashMap.newKeySet();

  /**
   * The primary connection to each peer. Two ranks that connect to each other at the same time have
   * two connections, and the first one is the primary.
   */
  private final Map<Integer, Connection> primaries = new ConcurrentHashMap<>();

  /** The latest progress request for each peer that has no connection yet. */
  private final Map<Integer, Frame> pendingRequests = new HashMap<>(); // guarded by this

  /** The id of the latest progress request to each peer, unless its connection has ended since. */
  private final Map<Integer, Long> latestRequests = new HashMap<>(); // guarded by this

  /** The peers whose final consensus states this rank has broadcast. */
  private final Set<Integer> broadcastPeers = new HashSet<>(); // guarded by this

  private long requestCount; // guarded by this
  private ConsensusState consensusState = ConsensusState.INITIAL; // guarded by this
  private RankStatus ownStatus = RankStatus.INITIAL; // guarded by this
  private boolean leaving; // guarded by this
  private volatile @Nullable FailureMessage failure;
  private volatile int latestEpochPeer = -1;

  ControlConnections(ControlListener listener) {
    this.listener = listener;
  }

  synchronized void add(int peer, Connection connection, Selector selector) {
    boolean[] hasReceived = {false};
    try {
      connection.register(selector, () -> onReady(peer, connection, hasReceived));
    } catch (IOException e) {
      connection.close();
      return;
    }
    connections.put(connection, peer);
    departures.remove(peer, PeerState.DEAD);
    primaries.putIfAbsent(peer, connection);
    connection.post(new Frame(FrameKind.STATUS, ownStatus));
    broadcastPeers.forEach(other -> connection.post(finalStateFrame(other)));
    if (!consensusState.equals(ConsensusState.INITIAL)) {
      connection.post(new Frame(FrameKind.CONSENSUS_STATE, consensusState));
    }
    Optional.ofNullable(pendingRequests.remove(peer)).ifPresent(connection::post);
    if (failure != null) {
      connection.post(new Frame(FrameKind.FAILURE, failure));
    }
    if (leaving) {
      connection.post(new Frame(FrameKind.GOODBYE));
    }
  }

  private void onReady(int peer, Connection connection, boolean[] hasReceived) {
    if (!read(peer, connection, hasReceived)) {
      dropSilentPeer(peer);
    }
    listener.onEvent();
  }

  /** Handles the frames that have arrived. Returns false if the connection has timed out. */
  private synchronized boolean read(int peer, Connection connection, boolean[] hasReceived) {
    try {
      connection.flush();
      for (Frame frame; (frame = connection.next()) != null; hasReceived[0] = true) {
        handleFrame(peer, connection, frame);
      }
    } catch (IOException e) {
      if (connection.hasTimedOut(e)) {
        return false;
      }
      onConnectionEnd(peer, connection, hasReceived[0]);
    }
    return true;
  }

  private void onConnectionEnd(int peer, Connection connection, boolean hasReceived) {
    remove(peer, connection);
    if (!hasReceived) {
      listener.onEarlyClose(peer); // the peer may have closed before it saw this connection
    } else if (isExiting(peer)) {
      // Only the ranks that still need this peer will fail.
      departures.putIfAbsent(peer, PeerState.CLOSED);
    } else if (!leaving && departures.putIfAbsent(peer, PeerState.DEAD) == null) {
      broadcastFailure(listener.deathFailure(peer));
    }
  }

  /**
   * Drops the connections to a peer whose machine has stopped answering. Broadcasts a failure,
   * unless one is known already, or that peer or this rank was leaving anyway.
   */
  void dropSilentPeer(int peer) {
    boolean isNewFailure;
    synchronized (this) {
      connectionsTo(peer).forEach(connection -> remove(peer, connection));
      if (isExiting(peer)) {
        departures.putIfAbsent(peer, PeerState.CLOSED);
      }
      isNewFailure = failure == null && !leaving && !isExiting(peer) && !hasClosed(peer);
    }
    if (isNewFailure) {
      broadcastFailure(listener.silenceFailure(peer));
    }
  }

  private boolean isExiting(int peer) {
    return statuses.getOrDefault(peer, RankStatus.INITIAL).exiting();
  }

  private void remove(int peer, Connection connection) {
    connection.close();
    connections.remove(connection);
    latestRequests.remove(peer);
    if (connection.equals(primaries.get(peer))) {
      primaries.compute(peer, (_, _) -> connectionsTo(peer).stream().findFirst().orElse(null));
    }
    notifyAll();
  }

  private List<Connection> connectionsTo(int peer) {
    return connections.entrySet().stream()
        .filter(each -> each.getValue() == peer)
        .map(Map.Entry::getKey)
        .toList();
  }

  private void recordState(int peer, ConsensusState state) {
    consensusStates.merge(peer, state, ConsensusState::later);
    if (state.epoch() > consensusState(latestEpochPeer).epoch()) {
      latestEpochPeer = peer;
    }
  }

  /** Records that a peer has certainly died, closed or withdrawn, and tells all ranks. */
  synchronized void publishGone(int peer, ConsensusState last) {
    recordState(peer, last);
    gone.add(peer);
    broadcastFinalState(peer);
  }

  /**
   * Records a peer's goodbye. Only a consensus round needs the goodbye broadcast, so an ordinary
   * close causes no such traffic.
   */
  private void recordGoodbye(int peer) {
    departures.put(peer, PeerState.CLOSED);
    gone.add(peer);
    if (consensusState.isInRound()) {
      broadcastFinalState(peer);
    }
  }

  private void broadcastFinalState(int peer) {
    if (broadcastPeers.add(peer)) {
      broadcast(finalStateFrame(peer));
    }
  }

  private Frame finalStateFrame(int peer) {
    return new Frame(
        FrameKind.FINAL_CONSENSUS_STATE,
        out -> {
          out.writeChar(peer);
          consensusState(peer).writeTo(out);
        });
  }

  private void handleFrame(int peer, Connection connection, Frame frame) throws IOException {
    DataInput in = frame.fields();
    boolean isPrimary = connection.equals(primaries.get(peer));
    switch (frame.kind()) {
      case STATUS -> {
        if (isPrimary || !statuses.containsKey(peer)) {
          statuses.put(peer, RankStatus.readFrom(in));
        }
      }
      case CONSENSUS_STATE -> {
        ConsensusState state = ConsensusState.readFrom(in);
        if (state.stage() == ConsensusState.ConsensusStage.WITHDRAWN) {
          publishGone(peer, state);
        } else {
          recordState(peer, state);
        }
      }
      case REPORT_REQUEST ->
          connection.post(
              new Frame(
                  FrameKind.REPORT_RESPONSE, new ReportResponse(in.readLong(), listener.report())));
      case REPORT_RESPONSE -> responses.put(peer, ReportResponse.readFrom(in));
      case FINAL_CONSENSUS_STATE ->
          publishGone(in.readUnsignedShort(), ConsensusState.readFrom(in));
      case FAILURE -> broadcastFailure(FailureMessage.readFrom(in));
      case GOODBYE -> {
        recordGoodbye(peer);
        throw new EOFException(); // closing the connection acknowledges the goodbye
      }
      default -> throw frame.unexpected();
    }
  }

  /** Returns the first failure of any rank that this rank has learned of, or null. */
  @Nullable FailureMessage failure() {
    return failure;
  }

  /**
   * Broadcasts the first failure to all connected peers. It is sent at once, before an uncaught
   * exception can end the process.
   */
  synchronized void broadcastFailure(FailureMessage message) {
    if (failure == null) {
      failure = message;
      broadcast(new Frame(FrameKind.FAILURE, message));
    }
  }

  synchronized void publish(RankStatus status) {
    ownStatus = status;
    broadcast(new Frame(FrameKind.STATUS, status));
  }

  synchronized void publish(ConsensusState state) {
    consensusState = state;
    if (state.isInRound()) {
      gone.forEach(this::broadcastFinalState);
    }
    broadcast(new Frame(FrameKind.CONSENSUS_STATE, state));
  }

  ConsensusState consensusState(int peer) {
    return consensusStates.getOrDefault(peer, ConsensusState.INITIAL);
  }

  /**
   * Returns the peer whose consensus state has the highest known epoch, or -1 if none is above 0.
   */
  int latestEpochPeer() {
    return latestEpochPeer;
  }

  boolean isGone(int peer) {
    return gone.contains(peer);
  }

  boolean isConnected(int peer) {
    return primaries.containsKey(peer);
  }

  /** Requests a peer's progress report as soon as it is connected. Returns the request's id. */
  synchronized long requestReport(int peer) {
    long number = ++requestCount;
    latestRequests.put(peer, number);
    Frame request = new Frame(FrameKind.REPORT_REQUEST, out -> out.writeLong(number));
    Connection connection = primaries.get(peer);
    if (connection == null) {
      pendingRequests.put(peer, request);
    } else {
      connection.post(request);
    }
    return number;
  }

  /**
   * Requests a newer report, unless the last request is still unanswered. On a congested link,
   * requests that pile up would take the bandwidth for which the stalled call waits.
   */
  synchronized void refreshReport(int peer) {
    Long latest = latestRequests.get(peer);
    if (latest == null || reportFor(peer, latest) != null) {
      long _ = requestReport(peer);
    }
  }

  @Nullable ProgressReport reportFor(int peer, long request) {
    ReportResponse response = responses.get(peer);
    return response != null && response.request >= request ? response.report : null;
  }

  /** Returns the latest status of each peer that has ever sent one. */
  Map<Integer, RankStatus> statuses() {
    return statuses;
  }

  boolean hasClosed(int peer) {
    return !departures.isEmpty() && peerState(peer) == PeerState.CLOSED;
  }

  PeerState peerState(int peer) {
    return departures.getOrDefault(peer, PeerState.ALIVE);
  }

  /**
   * Sends a goodbye, and waits up to a second for the peers to close their ends. A socket that is
   * closed with unread data retransmits nothing, and a lost goodbye would look like a death.
   */
  synchronized void sendGoodbye() {
    leaving = true;
    broadcast(new Frame(FrameKind.GOODBYE));
    long deadline = MonotonicClock.nanoTime() + GOODBYE_TIMEOUT_NANOS;
    try {
      while (failure == null
          && !connections.isEmpty()
          && deadline - MonotonicClock.nanoTime() > 0) {
        NANOSECONDS.timedWait(this, deadline - MonotonicClock.nanoTime());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private void broadcast(Frame frame) {
    connections.keySet().forEach(connection -> connection.post(frame));
  }
}
