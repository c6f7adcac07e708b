package io.jccl.health;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.peers.Peers;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.RankStatus;
import io.jccl.peers.state.RefusedCalls;
import org.jspecify.annotations.Nullable;

/**
 * A rank's {@link RankStatus}, and what it makes of those of the peers that it waits for: it gives
 * up on one that has refused the matching call.
 */
public final class RefusalTracker {
  private final Peers peers;
  private RankStatus own = RankStatus.PLAIN; // guarded by this
  private boolean retired; // guarded by this

  RefusalTracker(Peers peers) {
    this.peers = peers;
  }

  /** Tells a waiting peer that this rank's transfer of some number threw before it was made. */
  public synchronized void refuse(CallKind kind, int peer, long number, Throwable reason) {
    show(own.with(own.refusals().plus(kind, peer, number, reason.toString())));
  }

  /**
   * Tells all waiting peers that a refusal has used up a collective's number, and how many numbers
   * have been used up of the sends to every peer and of the receives.
   */
  public synchronized void refuseAll(long collective, long sends, long receives, Throwable reason) {
    RefusedCalls refusals = own.refusals().plus(CallKind.BARRIER, 0, collective, reason.toString());
    show(own.with(refusals.withTransfers(sends, receives)));
  }

  /** Tells peers that the end of this process will be no death. */
  public synchronized void beginExit() {
    show(own.exitingNow());
  }

  synchronized void abort() {
    show(own.abortedNow());
  }

  synchronized void stalledIn(Call collective) {
    if (own.signature() != collective.signature) {
      show(own.stalledIn(collective.signature, collective.count));
    }
  }

  /** Why a peer for which this rank has waited a while will not come, if its status says so. */
  synchronized @Nullable JcclException verdict(int peer, CallRecord call) {
    RefusedCalls refusals = peers.status(peer).refusals();
    boolean refused = refusals.includeCounterpartOf(call, peers.rank());
    if (!refused && call.kind().isTransfer() && refusals.areAheadOf(own.refusals(), call)) {
      // The peer may have made the other end before its refusal.
      ProgressReport report = peers.latestReport(peer);
      refused =
          report != null
              && report.skipped() >= refusals.skipped()
              && report.owes(peers.rank(), call);
    }
    return refused ? peers.blame(peer, "did not make its call: " + refusals.reason()) : null;
  }

  /** Stops touching the board, which is about to be freed. */
  synchronized void retire() {
    retired = true;
  }

  private void show(RankStatus status) {
    if (!retired && !status.equals(own)) {
      own = status;
      peers.show(status);
    }
  }
}
