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
 * All other ranks, as one of them sees them: {@link LocalPeers} on its machine, and the rest over
 * the {@link RemotePeers}, which is null if there are none.
 */
public record Peers(
    int rank, RankLayout layout, LocalPeers localPeers, @Nullable RemotePeers remotePeers)
    implements AutoCloseable {
  static final String DEAD = "died, or exited without closing its communicator";
  static final String CLOSED = "closed its communicator while it was needed";
  private static final String ABORTED = "aborted its communicator while it was needed";
  private static final String EXITED =
      "exited without closing its communicator, while it was needed";

  /** How long the data that a rank sent before it aborted may be on the way. */
  private static final long ABORT_IN_FLIGHT_NANOS = 10_000_000_000L;

  /** Only ranks below this one poll all ranks at once after a stall. The others wait for them. */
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

  /** This rank's own. */
  public SharedRankState sharedState() {
    return localPeers.sharedState(localPeers.seat());
  }

  public SharedRankState boardOf(int neighbour) {
    return localPeers.sharedState(layout.seatOf(neighbour));
  }

  /** How many collectives a rank had completed in this communicator's parent; -1 if it had none. */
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

  /** Of a rank on another machine, this is only known once it has been asked something. */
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

  /** The last ballot that a peer is known to have shown. One on another machine is asked. */
  public ConsensusState ballot(int peer) {
    return remotePeers == null || isNeighbour(peer)
        ? boardOf(peer).ballot()
        : remotePeers.ballot(peer);
  }

  /** Whether a lower rank is known, without asking anyone, to have stalled in this collective. */
  public boolean knowsLowerRankIn(CallRecord call) {
    // Not for a few ranks, which can afford to find out whether that rank is still running.
    return remotePeers != null
        && rank >= FIRST_POLLERS
        && IntStream.range(0, rank)
            .anyMatch(peer -> remotePeers.status(peer).signature() == call.signature());
  }

  /** What a peer shows. One on another machine is asked, and shows nothing until it answers. */
  public RankStatus status(int peer) {
    if (remotePeers == null || isNeighbour(peer)) {
      return boardOf(peer).status();
    }
    remotePeers.inquire(peer);
    return remotePeers.status(peer);
  }

  /** A peer's last known report. One on another machine is asked for the next. */
  public @Nullable ProgressReport latestReport(int peer) {
    if (remotePeers == null || isNeighbour(peer)) {
      return boardOf(peer).report();
    }
    remotePeers.reachability().monitor(peer); // unanswered questions keep keep-alive from running
    long _ = remotePeers.ask(peer);
    return remotePeers.answer(peer, 0);
  }

  /** The failure that follows from a neighbour having failed or died, if one has. */
  public @Nullable JcclException neighbourFailure() {
    // Boards first: a peer that failed and then exited has said why.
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

  /** Why a peer will not do what this rank is waiting for, if it has left. */
  public @Nullable JcclException absence(int peer) {
    boolean isRemote = remotePeers != null && !isNeighbour(peer);
    JcclException absence = remotePeers != null && isRemote ? remotePeers.absence(peer) : null;
    JcclException departure = isRemote && absence == null ? null : departure(peer);
    return departure != null ? departure : absence;
  }

  /**
   * The same for a rank of another machine that has aborted. That ends no link, and the news may
   * overtake the data of calls that the rank has finished.
   */
  public @Nullable JcclException abortBefore(int peer, Call call, long stalledNanos) {
    if (remotePeers == null || !remotePeers.status(peer).aborted()) {
      return null;
    }
    ProgressReport report = latestReport(peer);
    boolean neverMade = report != null && report.failed() && report.owes(rank, call.callRecord());
    return neverMade || stalledNanos > ABORT_IN_FLIGHT_NANOS ? departure(peer) : null;
  }

  /** Why nothing more can be sent to a peer, if it has left or failed. */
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
