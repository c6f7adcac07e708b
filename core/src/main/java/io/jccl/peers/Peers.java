package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.net.FailureMessage;
import io.jccl.os.HostInfo;
import io.jccl.peers.LocalPeers.Presence;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.RankStatus;
import io.jccl.peers.state.SharedRankState;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Gives one rank access to the state of all other ranks: through {@link LocalPeers} on its own
 * machine, and through {@link RemotePeers} elsewhere. The latter is null if all ranks are local.
 */
public record Peers(
    int rank, RankLayout layout, LocalPeers localPeers, @Nullable RemotePeers remotePeers)
    implements AutoCloseable {
  static final String DEAD = "died, or exited without closing its communicator";
  static final String CLOSED = "closed its communicator while it was needed";
  private static final String ABORTED = "aborted its communicator while it was needed";
  private static final String EXITED =
      "exited without closing its communicator, while it was needed";

  /** How long data that a rank sent before it aborted may still be in flight. */
  private static final long ABORT_IN_FLIGHT_NANOS = 10_000_000_000L;

  /**
   * Only ranks below this number poll all ranks straight after a stall. Higher ranks wait first.
   */
  public static final int FIRST_POLLERS = 32;

  public Peers {
    if (remotePeers != null) {
      remotePeers.attach(localPeers.sharedState(localPeers.seat()));
    }
  }

  public int size() {
    return layout.size();
  }

  public boolean isNeighbour(int peer) {
    return layout.areNeighbours(peer, rank);
  }

  /** Returns this rank's own shared state. */
  public SharedRankState sharedState() {
    return localPeers.sharedState(localPeers.seat());
  }

  public SharedRankState boardOf(int neighbour) {
    return localPeers.sharedState(layout.seatOf(neighbour));
  }

  /**
   * Returns how many collectives a rank had completed in the parent communicator, or -1 if there is
   * no parent.
   */
  public long legacy(int peer) {
    return remotePeers != null ? remotePeers.peerInfo(peer).legacy() : boardOf(peer).legacy();
  }

  public String host(int peer) {
    return remotePeers != null ? remotePeers.peerInfo(peer).host() : HostInfo.name();
  }

  public long pid(int peer) {
    return remotePeers == null || isNeighbour(peer)
        ? localPeers.pid(layout.seatOf(peer))
        : remotePeers.peerInfo(peer).pid();
  }

  /** Returns a peer's state. A remote peer's state is only known after this rank has queried it. */
  public Presence presence(int peer) {
    return remotePeers == null || isNeighbour(peer)
        ? localPeers.presence(layout.seatOf(peer))
        : remotePeers.presence(peer);
  }

  /** Tells all ranks that this one has failed, and wakes them. */
  public void announce(FailureMessage failure) {
    sharedState().poison(failure);
    signalNeighbours();
    if (remotePeers != null) {
      remotePeers.announce(failure);
    }
  }

  private void signalNeighbours() {
    for (int seat = 0; seat < localPeers.size(); seat++) {
      localPeers.sharedState(seat).signalNews();
    }
  }

  public void show(RankStatus status) {
    sharedState().show(status);
    if (status.aborted()) {
      signalNeighbours();
    }
    if (remotePeers != null) {
      remotePeers.show(status);
    }
  }

  public void show(ConsensusState ballot) {
    sharedState().show(ballot);
    if (remotePeers != null) {
      remotePeers.show(ballot);
    }
  }

  /** Returns a peer's latest known consensus state. Connects to a remote peer if necessary. */
  public ConsensusState ballot(int peer) {
    return remotePeers == null || isNeighbour(peer)
        ? boardOf(peer).ballot()
        : remotePeers.ballot(peer);
  }

  /** Returns whether a lower rank is already known to have stalled in this collective. */
  public boolean knowsLowerRankIn(CallRecord call) {
    // The first few ranks skip this check: they can afford to poll whether that rank still runs.
    return remotePeers != null
        && rank >= FIRST_POLLERS
        && IntStream.range(0, rank)
            .anyMatch(peer -> remotePeers.status(peer).signature() == call.signature());
  }

  /**
   * Returns a peer's status. Connects to a remote peer if necessary, and returns the initial status
   * until that peer answers.
   */
  public RankStatus status(int peer) {
    if (remotePeers == null || isNeighbour(peer)) {
      return boardOf(peer).status();
    }
    remotePeers.inquire(peer);
    return remotePeers.status(peer);
  }

  /** Returns a peer's latest known progress report, and asks a remote peer for a newer one. */
  public @Nullable ProgressReport latestReport(int peer) {
    if (remotePeers == null || isNeighbour(peer)) {
      return boardOf(peer).report();
    }
    remotePeers.reachability().monitor(peer); // unacknowledged requests suspend keep-alive
    long _ = remotePeers.ask(peer);
    return remotePeers.answer(peer, 0);
  }

  /** Returns the exception to throw if a local peer has failed or died, or else null. */
  public @Nullable JcclException neighbourFailure() {
    // Check the shared states first: a peer that failed and then exited has published the reason.
    for (int seat = 0; seat < localPeers.size(); seat++) {
      FailureMessage failed =
          seat == localPeers.seat() ? null : localPeers.sharedState(seat).failure();
      if (failed != null) {
        return failed.exception();
      }
    }
    for (int seat = 0; seat < localPeers.size(); seat++) {
      if (localPeers.presence(seat) == Presence.DEAD
          && !localPeers.sharedState(seat).status().exiting()) {
        return blame(localPeers.rankAt(seat), DEAD);
      }
    }
    return localPeers.fault();
  }

  /** Returns the exception to throw if an awaited peer has left, or its link is lost; else null. */
  public @Nullable JcclException absence(int peer) {
    boolean isRemote = remotePeers != null && !isNeighbour(peer);
    JcclException absence = remotePeers != null && isRemote ? remotePeers.absence(peer) : null;
    JcclException departure = isRemote && absence == null ? null : departure(peer);
    return departure != null ? departure : absence;
  }

  /**
   * Returns the exception to throw if a remote peer has aborted without doing its part of a call,
   * or else null. An abort closes no link, and its notification may overtake the data of calls that
   * the peer has completed.
   */
  public @Nullable JcclException abortBefore(int peer, Call call, long stalledNanos) {
    if (remotePeers == null || !remotePeers.status(peer).aborted()) {
      return null;
    }
    ProgressReport report = latestReport(peer);
    boolean neverMade = report != null && report.failed() && report.owes(rank, call.callRecord());
    return neverMade || stalledNanos > ABORT_IN_FLIGHT_NANOS ? departure(peer) : null;
  }

  /** Returns the exception for a send to a peer that has left or failed, or else null. */
  public @Nullable JcclException departure(int peer) {
    if (remotePeers != null && !isNeighbour(peer)) {
      RankStatus status = remotePeers.status(peer);
      JcclException departure = remotePeers.departure(peer);
      boolean hasLeft = status.aborted() || (departure != null && status.exiting());
      return hasLeft && remotePeers.failure() == null ? leaving(peer, status) : departure;
    }
    int seat = layout.seatOf(peer);
    SharedRankState sharedState = localPeers.sharedState(seat);
    if (localPeers.presence(seat) == Presence.HERE
        && !sharedState.hasFailed()
        && !sharedState.hasAborted()) {
      return null;
    }
    JcclException failure = neighbourFailure();
    return failure != null ? failure : leaving(peer, sharedState.status());
  }

  private RankFailedException leaving(int peer, RankStatus status) {
    return blame(peer, status.aborted() ? ABORTED : status.exiting() ? EXITED : CLOSED);
  }

  public RankFailedException blame(int peer, String what) {
    return new RankFailedException(
        List.of(peer), HostInfo.describe(peer, pid(peer), host(peer)) + " " + what);
  }

  @Override
  public void close() {
    try (localPeers) {
      if (remotePeers != null) {
        remotePeers.close();
      }
    }
  }

  @Override
  public String toString() {
    return remotePeers == null ? localPeers.toString() : layout.machines() + " machines";
  }
}
