package io.jccl.peers;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.jccl.net.Connection;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
import io.jccl.peers.LocalPeers.Presence;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.RankStatus;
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
  interface Listener {
    /** Returns the failure to report when a peer's connection ends without a goodbye. */
    FailureMessage death(int peer);

    /** Called when a peer's connection ends before its first frame. */
    void hungUp(int peer);

    /** Returns the failure to report when a peer's machine stops answering. */
    FailureMessage silence(int peer);

    /** Returns this rank's current progress. */
    ProgressReport report();

    void news();
  }

  private record Answer(long question, ProgressReport report) implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeLong(question);
      report.writeTo(out);
    }

    static Answer readFrom(DataInput in) throws IOException {
      return new Answer(in.readLong(), ProgressReport.readFrom(in));
    }
  }

  private static final long GOODBYE_NANOS = 1_000_000_000;

  private final Listener listener;

  /** The open connections, each mapped to its peer's rank. */
  private final Map<Connection, Integer> connections = new LinkedHashMap<>(); // guarded by this

  private final Map<Integer, RankStatus> statuses = new ConcurrentHashMap<>();
  private final Map<Integer, ConsensusState> ballots = new ConcurrentHashMap<>();
  private final Map<Integer, Answer> answers = new ConcurrentHashMap<>();

  /** How each peer appears to have left. A reset connection looks like a death, but is no proof. */
  private final Map<Integer, Presence> departures = new ConcurrentHashMap<>();

  /** The peers that have certainly died, closed or withdrawn, and whose final state is known. */
  private final Set<Integer> gone = ConcurrentHashMap.newKeySet();

  /**
   * The primary connection to each peer. Two ranks that connect to each other at the same time have
   * two connections, and the first one is the primary.
   */
  private final Map<Integer, Connection> firsts = new ConcurrentHashMap<>();

  /** The latest progress request for each peer that has no connection yet. */
  private final Map<Integer, Frame> unasked = new HashMap<>(); // guarded by this

  /** The peers whose final consensus states this rank has broadcast. */
  private final Set<Integer> published = new HashSet<>(); // guarded by this

  private long questions; // guarded by this
  private ConsensusState ballot = ConsensusState.BLANK; // guarded by this
  private RankStatus own = RankStatus.PLAIN; // guarded by this
  private boolean leaving; // guarded by this
  private volatile @Nullable FailureMessage failure;
  private volatile int furthestPeer = -1;

  ControlConnections(Listener listener) {
    this.listener = listener;
  }

  synchronized void add(int peer, Connection connection, Selector selector) {
    boolean[] spoke = {false};
    try {
      connection.watch(selector, () -> read(peer, connection, spoke));
    } catch (IOException e) {
      connection.close();
      return;
    }
    connections.put(connection, peer);
    departures.remove(peer, Presence.DEAD);
    firsts.putIfAbsent(peer, connection);
    connection.post(new Frame(Kind.STATUS, own));
    published.forEach(other -> connection.post(lastBallotFrame(other)));
    if (!ballot.equals(ConsensusState.BLANK)) {
      connection.post(new Frame(Kind.BALLOT, ballot));
    }
    Optional.ofNullable(unasked.remove(peer)).ifPresent(connection::post);
    if (failure != null) {
      connection.post(new Frame(Kind.FAILURE, failure));
    }
    if (leaving) {
      connection.post(new Frame(Kind.GOODBYE));
    }
  }

  private synchronized void read(int peer, Connection connection, boolean[] spoke) {
    try {
      connection.flush();
      for (Frame frame; (frame = connection.next()) != null; spoke[0] = true) {
        obey(peer, connection, frame);
      }
    } catch (IOException e) {
      end(peer, connection, spoke[0], connection.hasTimedOut(e));
    }
    listener.news();
  }

  private void end(int peer, Connection connection, boolean spoke, boolean timedOut) {
    remove(peer, connection);
    if (timedOut) {
      cutOff(peer);
    } else if (!spoke) {
      listener.hungUp(peer); // the peer may have closed before it saw this connection
    } else if (isExiting(peer)) {
      // Only the ranks that still need this peer will fail.
      departures.putIfAbsent(peer, Presence.CLOSED);
    } else if (!leaving && departures.putIfAbsent(peer, Presence.DEAD) == null) {
      spread(listener.death(peer));
    }
  }

  /**
   * Drops the connections to a peer whose machine has stopped answering. Broadcasts a failure,
   * unless that peer or this rank was leaving anyway.
   */
  synchronized void cutOff(int peer) {
    connectionsTo(peer).forEach(connection -> remove(peer, connection));
    if (isExiting(peer)) {
      departures.putIfAbsent(peer, Presence.CLOSED);
    } else if (!leaving && !hasClosed(peer)) {
      spread(listener.silence(peer));
    }
  }

  private boolean isExiting(int peer) {
    return statuses.getOrDefault(peer, RankStatus.PLAIN).exiting();
  }

  private void remove(int peer, Connection connection) {
    connection.close();
    connections.remove(connection);
    if (connection.equals(firsts.get(peer))) {
      firsts.compute(peer, (_, _) -> connectionsTo(peer).stream().findFirst().orElse(null));
    }
    notifyAll();
  }

  private List<Connection> connectionsTo(int peer) {
    return connections.entrySet().stream()
        .filter(each -> each.getValue() == peer)
        .map(Map.Entry::getKey)
        .toList();
  }

  private void note(int peer, ConsensusState shown) {
    ballots.merge(peer, shown, ConsensusState::later);
    if (shown.epoch() > ballot(furthestPeer).epoch()) {
      furthestPeer = peer;
    }
  }

  /** Records that a peer has certainly died, closed or withdrawn, and tells all ranks. */
  synchronized void publishGone(int peer, ConsensusState last) {
    note(peer, last);
    gone.add(peer);
    publish(peer);
  }

  /**
   * Records a peer's goodbye. Only a consensus round needs the goodbye broadcast, so an ordinary
   * close causes no such traffic.
   */
  private void noteGoodbye(int peer) {
    departures.put(peer, Presence.CLOSED);
    gone.add(peer);
    if (ballot.isInAgreement()) {
      publish(peer);
    }
  }

  private void publish(int peer) {
    if (published.add(peer)) {
      tellAll(lastBallotFrame(peer));
    }
  }

  private Frame lastBallotFrame(int peer) {
    return new Frame(
        Kind.LAST_BALLOT,
        out -> {
          out.writeChar(peer);
          ballot(peer).writeTo(out);
        });
  }

  private void obey(int peer, Connection connection, Frame frame) throws IOException {
    DataInput in = frame.fields();
    boolean counts = connection.equals(firsts.get(peer));
    switch (frame.kind()) {
      case STATUS -> {
        if (counts || !statuses.containsKey(peer)) {
          statuses.put(peer, RankStatus.readFrom(in));
        }
      }
      case BALLOT -> {
        ConsensusState shown = ConsensusState.readFrom(in);
        if (shown.stage() == ConsensusState.Stage.WITHDRAWN) {
          publishGone(peer, shown);
        } else {
          note(peer, shown);
        }
      }
      case QUESTION ->
          connection.post(new Frame(Kind.ANSWER, new Answer(in.readLong(), listener.report())));
      case ANSWER -> answers.put(peer, Answer.readFrom(in));
      case LAST_BALLOT -> publishGone(in.readUnsignedShort(), ConsensusState.readFrom(in));
      case FAILURE -> spread(FailureMessage.readFrom(in));
      case GOODBYE -> {
        noteGoodbye(peer);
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
  synchronized void spread(FailureMessage news) {
    if (failure == null) {
      failure = news;
      tellAll(new Frame(Kind.FAILURE, news));
    }
  }

  synchronized void show(RankStatus status) {
    own = status;
    tellAll(new Frame(Kind.STATUS, status));
  }

  synchronized void show(ConsensusState shown) {
    ballot = shown;
    if (shown.isInAgreement()) {
      gone.forEach(this::publish);
    }
    tellAll(new Frame(Kind.BALLOT, shown));
  }

  ConsensusState ballot(int peer) {
    return ballots.getOrDefault(peer, ConsensusState.BLANK);
  }

  /**
   * Returns the peer whose consensus state has the highest known epoch, or -1 if none is above 0.
   */
  int furthestPeer() {
    return furthestPeer;
  }

  boolean isGone(int peer) {
    return gone.contains(peer);
  }

  boolean isConnected(int peer) {
    return firsts.containsKey(peer);
  }

  /** Requests a peer's progress report as soon as it is connected. Returns the request's id. */
  synchronized long ask(int peer) {
    long number = ++questions;
    Frame question = new Frame(Kind.QUESTION, out -> out.writeLong(number));
    Connection connection = firsts.get(peer);
    if (connection == null) {
      unasked.put(peer, question);
    } else {
      connection.post(question);
    }
    return number;
  }

  @Nullable ProgressReport answer(int peer, long question) {
    Answer answer = answers.get(peer);
    return answer != null && answer.question >= question ? answer.report : null;
  }

  /** Returns the latest status of each peer that has ever sent one. */
  Map<Integer, RankStatus> statuses() {
    return statuses;
  }

  boolean hasClosed(int peer) {
    return !departures.isEmpty() && presence(peer) == Presence.CLOSED;
  }

  Presence presence(int peer) {
    return departures.getOrDefault(peer, Presence.HERE);
  }

  /**
   * Sends a goodbye, and waits up to a second for the peers to close their ends. A socket that is
   * closed with unread data retransmits nothing, and a lost goodbye would look like a death.
   */
  synchronized void sayGoodbye() {
    leaving = true;
    tellAll(new Frame(Kind.GOODBYE));
    long deadline = System.nanoTime() + GOODBYE_NANOS;
    try {
      while (failure == null && !connections.isEmpty() && deadline - System.nanoTime() > 0) {
        NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private void tellAll(Frame frame) {
    connections.keySet().forEach(connection -> connection.post(frame));
  }
}
