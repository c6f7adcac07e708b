package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.control.Neighbours.Presence;
import io.jccl.net.FailureMessage;
import io.jccl.os.HostInfo;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * All other ranks, as one of them sees them: {@link Neighbours} on its machine, and the rest over
 * the {@link Network}, which is null if there are none.
 */
public record Peers(int rank, Layout layout, Neighbours neighbours, @Nullable Network network)
    implements AutoCloseable {
  static final String DEAD = "died, or exited without closing its communicator";
  static final String CLOSED = "closed its communicator while it was needed";
  private static final String ABORTED = "aborted its communicator while it was needed";
  private static final String EXITED =
      "exited without closing its communicator, while it was needed";

  /** How long the data that a rank sent before it aborted may be on the way. */
  private static final long ABORT_IN_FLIGHT_NANOS = 10_000_000_000L;

  /** Only ranks below this one poll all ranks at once after a stall. The others wait for them. */
  static final int FIRST_POLLERS = 32;

  public Peers {
    if (network != null) {
      network.attach(neighbours.board(neighbours.seat()));
    }
  }

  public int size() {
    return layout.size();
  }

  public boolean isNeighbour(int peer) {
    return layout.areNeighbours(peer, rank);
  }

  /** This rank's own. */
  public Board board() {
    return neighbours.board(neighbours.seat());
  }

  public Board boardOf(int neighbour) {
    return neighbours.board(layout.seatOf(neighbour));
  }

  /** How many collectives a rank had completed in this communicator's parent; -1 if it had none. */
  public long legacy(int peer) {
    return network != null ? network.card(peer).legacy() : boardOf(peer).legacy();
  }

  public String host(int peer) {
    return network != null ? network.card(peer).host() : HostInfo.name();
  }

  public long pid(int peer) {
    return network == null || isNeighbour(peer)
        ? neighbours.pid(layout.seatOf(peer))
        : network.card(peer).pid();
  }

  /** Of a rank on another machine, this is only known once it has been asked something. */
  public Presence presence(int peer) {
    return network == null || isNeighbour(peer)
        ? neighbours.presence(layout.seatOf(peer))
        : network.presence(peer);
  }

  /** Tells all ranks that this one has failed, and wakes them. */
  void announce(FailureMessage failure) {
    board().poison(failure);
    signalNeighbours();
    if (network != null) {
      network.announce(failure);
    }
  }

  private void signalNeighbours() {
    for (int seat = 0; seat < neighbours.size(); seat++) {
      neighbours.board(seat).signalNews();
    }
  }

  void show(Status status) {
    board().show(status);
    if (status.aborted()) {
      signalNeighbours();
    }
    if (network != null) {
      network.show(status);
    }
  }

  void show(Ballot ballot) {
    board().show(ballot);
    if (network != null) {
      network.show(ballot);
    }
  }

  /** The last ballot that a peer is known to have shown. One on another machine is asked. */
  Ballot ballot(int peer) {
    return network == null || isNeighbour(peer) ? boardOf(peer).ballot() : network.ballot(peer);
  }

  /** Whether a lower rank is known, without asking anyone, to have stalled in this collective. */
  boolean knowsLowerRankIn(CallRecord call) {
    // Not for a few ranks, which can afford to find out whether that rank is still running.
    return network != null
        && rank >= FIRST_POLLERS
        && IntStream.range(0, rank)
            .anyMatch(peer -> network.status(peer).signature() == call.signature());
  }

  /** What a peer shows. One on another machine is asked, and shows nothing until it answers. */
  Status status(int peer) {
    if (network == null || isNeighbour(peer)) {
      return boardOf(peer).status();
    }
    network.inquire(peer);
    return network.status(peer);
  }

  /** A peer's last known report. One on another machine is asked for the next. */
  @Nullable Report latestReport(int peer) {
    if (network == null || isNeighbour(peer)) {
      return boardOf(peer).report();
    }
    network.reachability().monitor(peer); // unanswered questions keep keep-alive from running
    long _ = network.ask(peer);
    return network.answer(peer, 0);
  }

  /** The failure that follows from a neighbour having failed or died, if one has. */
  @Nullable JcclException neighbourFailure() {
    // Boards first: a peer that failed and then exited has said why.
    for (int seat = 0; seat < neighbours.size(); seat++) {
      FailureMessage failed = seat == neighbours.seat() ? null : neighbours.board(seat).failure();
      if (failed != null) {
        return failed.exception();
      }
    }
    for (int seat = 0; seat < neighbours.size(); seat++) {
      if (neighbours.presence(seat) == Presence.DEAD
          && !neighbours.board(seat).status().exiting()) {
        return blame(neighbours.rankAt(seat), DEAD);
      }
    }
    return neighbours.fault();
  }

  /** Why a peer will not do what this rank is waiting for, if it has left. */
  @Nullable JcclException absence(int peer) {
    boolean isRemote = network != null && !isNeighbour(peer);
    JcclException absence = network != null && isRemote ? network.absence(peer) : null;
    JcclException departure = isRemote && absence == null ? null : departure(peer);
    return departure != null ? departure : absence;
  }

  /**
   * The same for a rank of another machine that has aborted. That ends no link, and the news may
   * overtake the data of calls that the rank has finished.
   */
  @Nullable JcclException abortBefore(int peer, Call call, long stalledNanos) {
    if (network == null || !network.status(peer).aborted()) {
      return null;
    }
    Report report = latestReport(peer);
    boolean neverMade = report != null && report.failed() && report.owes(rank, call.callRecord());
    return neverMade || stalledNanos > ABORT_IN_FLIGHT_NANOS ? departure(peer) : null;
  }

  /** Why nothing more can be sent to a peer, if it has left or failed. */
  @Nullable JcclException departure(int peer) {
    if (network != null && !isNeighbour(peer)) {
      Status status = network.status(peer);
      JcclException departure = network.departure(peer);
      boolean hasLeft = status.aborted() || (departure != null && status.exiting());
      return hasLeft && network.failure() == null ? leaving(peer, status) : departure;
    }
    int seat = layout.seatOf(peer);
    Board board = neighbours.board(seat);
    if (neighbours.presence(seat) == Presence.HERE && !board.hasFailed() && !board.hasAborted()) {
      return null;
    }
    JcclException failure = neighbourFailure();
    return failure != null ? failure : leaving(peer, board.status());
  }

  private RankFailedException leaving(int peer, Status status) {
    return blame(peer, status.aborted() ? ABORTED : status.exiting() ? EXITED : CLOSED);
  }

  RankFailedException blame(int peer, String what) {
    return new RankFailedException(
        List.of(peer), HostInfo.describe(peer, pid(peer), host(peer)) + " " + what);
  }

  @Override
  public void close() {
    try (neighbours) {
      if (network != null) {
        network.close();
      }
    }
  }

  @Override
  public String toString() {
    return network == null ? neighbours.toString() : layout.machines() + " machines";
  }
}
