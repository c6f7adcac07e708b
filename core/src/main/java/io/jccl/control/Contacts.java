package io.jccl.control;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.jccl.control.Neighbours.Presence;
import io.jccl.net.Connection;
import io.jccl.net.Failure;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.EOFException;
import java.io.IOException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A rank's control connections over the network, and what it has heard on them. Each opens with a
 * {@link Status} and a {@link Ballot}, and carries every change of them. The first failure that a
 * rank hears of, it passes on, so that it reaches everyone. Any thread may use this.
 */
final class Contacts {
  /** What the connections cannot tell by themselves. */
  interface Listener {
    /** The failure that it is when a peer's connection ends without a goodbye. */
    Failure death(int peer);

    /** A peer's connection has ended before its first word. */
    void hungUp(int peer);

    /** The network has lost a peer's connection. */
    void cutOff(int peer);

    /** Where this rank is. */
    Report report();

    void news();
  }

  private record Answer(long question, Report report) implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeLong(question);
      report.writeTo(out);
    }

    static Answer readFrom(DataInput in) throws IOException {
      return new Answer(in.readLong(), Report.readFrom(in));
    }
  }

  private static final long GOODBYE_NANOS = 1_000_000_000;

  private final Listener listener;
  private final List<Connection> connections = new ArrayList<>(); // guarded by this
  private final Map<Integer, Status> statuses = new ConcurrentHashMap<>();
  private final Map<Integer, Ballot> ballots = new ConcurrentHashMap<>();
  private final Map<Integer, Answer> answers = new ConcurrentHashMap<>();
  private final Map<Integer, Presence> departures = new ConcurrentHashMap<>();

  /** Two ranks that call each other at once have two connections, of which the first counts. */
  private final Map<Integer, Connection> firsts = new HashMap<>(); // guarded by this

  /** The last question to each peer that has no connection yet. */
  private final Map<Integer, Frame> unasked = new HashMap<>(); // guarded by this

  private long questions; // guarded by this
  private Ballot ballot = Ballot.BLANK; // guarded by this
  private Status own = Status.PLAIN; // guarded by this
  private boolean leaving; // guarded by this
  private volatile @Nullable Failure failure;

  Contacts(Listener listener) {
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
    connections.add(connection);
    firsts.putIfAbsent(peer, connection);
    connection.post(new Frame(Kind.STATUS, own));
    if (!ballot.equals(Ballot.BLANK)) {
      connection.post(new Frame(Kind.BALLOT, ballot));
    }
    Optional.ofNullable(unasked.remove(peer)).ifPresent(connection::post);
    departures.forEach(
        (gone, how) -> {
          if (how == Presence.DEAD) {
            connection.post(obituary(gone));
          }
        });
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
    connection.close();
    connections.remove(connection);
    firsts.remove(peer, connection);
    notifyAll();
    if (timedOut) { // a partition, behind which the peer may be alive
      statuses.remove(peer);
      listener.cutOff(peer);
    } else if (!spoke) {
      listener.hungUp(peer); // it may have closed before it knew of this connection
    } else if (statuses.getOrDefault(peer, Status.PLAIN).exiting()) {
      departures.putIfAbsent(peer, Presence.CLOSED); // it fails only ranks that still need it
    } else if (!leaving && mourn(peer)) {
      spread(listener.death(peer));
    }
  }

  /** Notes a death and passes it on, unless it is known. Any leader of a shrink needs them all. */
  private boolean mourn(int peer) {
    boolean isNews = departures.putIfAbsent(peer, Presence.DEAD) == null;
    if (isNews) {
      tellAll(obituary(peer));
    }
    return isNews;
  }

  private static Frame obituary(int peer) {
    return new Frame(Kind.DEATH, out -> out.writeChar(peer));
  }

  private void obey(int peer, Connection connection, Frame frame) throws IOException {
    DataInput in = frame.fields();
    boolean counts = connection.equals(firsts.computeIfAbsent(peer, _ -> connection));
    switch (frame.kind()) {
      case STATUS -> {
        if (counts || !statuses.containsKey(peer)) {
          statuses.put(peer, Status.readFrom(in));
        }
      }
      case BALLOT -> ballots.merge(peer, Ballot.readFrom(in), Ballot::later);
      case QUESTION ->
          connection.post(new Frame(Kind.ANSWER, new Answer(in.readLong(), listener.report())));
      case ANSWER -> answers.put(peer, Answer.readFrom(in));
      case DEATH -> mourn(in.readUnsignedShort());
      case FAILURE -> spread(Failure.readFrom(in));
      case GOODBYE -> {
        departures.put(peer, Presence.CLOSED);
        throw new EOFException(); // to hang up, which tells the peer that it has been heard
      }
      default -> throw frame.unexpected();
    }
  }

  /** The first failure of any rank that is known here. */
  @Nullable Failure failure() {
    return failure;
  }

  /** Tells all contacts at once, before a caller that catches nothing can end the process. */
  synchronized void spread(Failure news) {
    if (failure == null) {
      failure = news;
      tellAll(new Frame(Kind.FAILURE, news));
    }
  }

  synchronized void show(Status status) {
    own = status;
    tellAll(new Frame(Kind.STATUS, status));
  }

  synchronized void show(Ballot shown) {
    ballot = shown;
    tellAll(new Frame(Kind.BALLOT, shown));
  }

  Ballot ballot(int peer) {
    return ballots.getOrDefault(peer, Ballot.BLANK);
  }

  /** Asks a peer where it is, once there is a connection. Returns the number of the question. */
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

  @Nullable Report answer(int peer, long question) {
    Answer answer = answers.get(peer);
    return answer != null && answer.question >= question ? answer.report : null;
  }

  /** The last status of each peer that has been in contact. */
  Map<Integer, Status> statuses() {
    return statuses;
  }

  boolean hasClosed(int peer) {
    return !departures.isEmpty() && presence(peer) == Presence.CLOSED;
  }

  Presence presence(int peer) {
    return departures.getOrDefault(peer, Presence.HERE);
  }

  /**
   * Waits a moment for the peers to hang up. A socket that is closed with something unread sends
   * nothing again, and a goodbye that got lost would look like a death.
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
    connections.forEach(connection -> connection.post(frame));
  }
}
