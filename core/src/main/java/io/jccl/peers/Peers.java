package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.net.FailureMessage;
import io.jccl.os.HostInfo;
import io.jccl.peers.LocalPeers.PeerState;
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
  static final String CLOSED = "closed its communicator, but a call still needed it";
  private static final String ABORTED = "aborted its communicator, but a call still needed it";
  private static final String EXITED =
      "exited without closing its communicator, but a call still needed it";

  /** How long data that a rank sent before it aborted may still be in flight. */
  private static final long ABORT_IN_FLIGHT_NANOS = 10_000_000_000L;

  /**
   * Only ranks below this number start a status poll as soon as a stall's warning or time-out is
   * due. Higher ranks wait first, because a poll takes a connection to every rank.
   */
  public static final int FIRST_POLLERS = 32;

  public Peers {
    if (remotePeers != null) {
      remotePeers.attach(localPeers.sharedState(localPeers.localRank()));
    }
  }

  public int size() {
    return layout.size();
  }

  public boolean isLocalPeer(int peer) {
    return layout.areLocalPeers(peer, rank);
  }

  /** Returns this rank's own shared state. */
  public SharedRankState sharedState() {
    return localPeers.sharedState(localPeers.localRank());
  }

  public SharedRankState sharedStateOf(int localPeer) {
    return localPeers.sharedState(layout.localRankOf(localPeer));
  }

  /**
   * Returns how many collectives a rank had completed in the parent communicator, or -1 if there is
   * no parent.
   */
  public long parentProgress(int peer) {
    return remotePeers != null
        ? remotePeers.peerInfo(peer).parentProgress()
        : sharedStateOf(peer).parentProgress();
  }

  public String host(int peer) {
    return remotePeers != null ? remotePeers.peerInfo(peer).host() : HostInfo.name();
  }

  public long pid(int peer) {
    return remotePeers == null || isLocalPeer(peer)
        ? localPeers.pid(layout.localRankOf(peer))
        : remotePeers.peerInfo(peer).pid();
  }

  /**
   * Returns whether a peer is alive, closed or dead. A remote peer counts as alive until one of the
   * two ranks has tried to connect to the other.
   */
  public PeerState peerState(int peer) {
    return remotePeers == null || isLocalPeer(peer)
        ? localPeers.peerState(layout.localRankOf(peer))
        : remotePeers.peerState(peer);
  }

  /** Tells all ranks that this one has failed, and wakes them. */
  public void announceFailure(FailureMessage failure) {
    sharedState().markFailed(failure);
    wakeLocalPeers();
    if (remotePeers != null) {
      remotePeers.announceFailure(failure);
    }
  }

  private void wakeLocalPeers() {
    for (int localRank = 0; localRank < localPeers.size(); localRank++) {
      localPeers.sharedState(localRank).raiseFailureFlag();
    }
  }

  public void publish(RankStatus status) {
    sharedState().publish(status);
    if (status.aborted()) {
      wakeLocalPeers();
    }
    if (remotePeers != null) {
      remotePeers.publish(status);
    }
  }

  public void publish(ConsensusState consensusState) {
    sharedState().publish(consensusState);
    if (remotePeers != null) {
      remotePeers.publish(consensusState);
    }
  }

  /** Returns a peer's latest known consensus state. Connects to a remote peer if necessary. */
  public ConsensusState consensusState(int peer) {
    return remotePeers == null || isLocalPeer(peer)
        ? sharedStateOf(peer).consensusState()
        : remotePeers.consensusState(peer);
  }

  /** Returns whether a lower rank is already known to have stalled in this collective. */
  public boolean isLowerRankStalledIn(CallRecord call) {
    // The first pollers skip this check, because a status poll also shows if that rank still runs.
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
    if (remotePeers == null || isLocalPeer(peer)) {
      return sharedStateOf(peer).status();
    }
    remotePeers.ensureConnected(peer);
    return remotePeers.status(peer);
  }

  /** Returns a peer's latest known progress report, and asks a remote peer for a newer one. */
  public @Nullable ProgressReport latestReport(int peer) {
    if (remotePeers == null || isLocalPeer(peer)) {
      return sharedStateOf(peer).report();
    }
    return remotePeers.latestReport(peer);
  }

  /** Returns the exception to throw if a local peer has failed or died, or else null. */
  public @Nullable JcclException localPeerFailure() {
    // Check the shared states first: a peer that failed and then exited has published the reason.
    for (int localRank = 0; localRank < localPeers.size(); localRank++) {
      FailureMessage failed =
          localRank == localPeers.localRank() ? null : localPeers.sharedState(localRank).failure();
      if (failed != null) {
        return failed.exception();
      }
    }
    for (int localRank = 0; localRank < localPeers.size(); localRank++) {
      if (localPeers.peerState(localRank) == PeerState.DEAD
          && !localPeers.sharedState(localRank).status().exiting()) {
        return rankFailure(localPeers.rankAt(localRank), DEAD);
      }
    }
    return localPeers.fault();
  }

  /** Returns the exception to throw if an awaited peer has left, or its link is lost; else null. */
  public @Nullable JcclException failureIfUnavailable(int peer) {
    boolean isRemote = remotePeers != null && !isLocalPeer(peer);
    JcclException linkFailure =
        remotePeers != null && isRemote ? remotePeers.failureIfLinkLost(peer) : null;
    JcclException departure = isRemote && linkFailure == null ? null : failureIfDeparted(peer);
    return departure != null ? departure : linkFailure;
  }

  /**
   * Returns the exception to throw if a remote peer has aborted without doing its part of a call,
   * or else null. An abort closes no link, and its notification may overtake the data of calls that
   * the peer has completed.
   */
  public @Nullable JcclException failureIfAborted(int peer, Call call, long stalledNanos) {
    if (remotePeers == null || !remotePeers.status(peer).aborted()) {
      return null;
    }
    ProgressReport report = latestReport(peer);
    boolean neverStarted =
        report != null && report.failed() && report.hasNotStarted(rank, call.callRecord());
    return neverStarted || stalledNanos > ABORT_IN_FLIGHT_NANOS ? failureIfDeparted(peer) : null;
  }

  /** Returns the exception for a send to a peer that has left or failed, or else null. */
  public @Nullable JcclException failureIfDeparted(int peer) {
    if (remotePeers != null && !isLocalPeer(peer)) {
      RankStatus status = remotePeers.status(peer);
      JcclException departure = remotePeers.failureIfDeparted(peer);
      boolean hasLeft = status.aborted() || (departure != null && status.exiting());
      return hasLeft && remotePeers.failure() == null ? departureFailure(peer, status) : departure;
    }
    int localRank = layout.localRankOf(peer);
    SharedRankState sharedState = localPeers.sharedState(localRank);
    if (localPeers.peerState(localRank) == PeerState.ALIVE
        && !sharedState.hasFailed()
        && !sharedState.hasAborted()) {
      return null;
    }
    JcclException failure = localPeerFailure();
    return failure != null ? failure : departureFailure(peer, sharedState.status());
  }

  private RankFailedException departureFailure(int peer, RankStatus status) {
    return rankFailure(peer, status.aborted() ? ABORTED : status.exiting() ? EXITED : CLOSED);
  }

  public RankFailedException rankFailure(int peer, String what) {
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
