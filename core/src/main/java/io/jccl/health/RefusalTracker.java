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
 * Publishes a rank's {@link RankStatus}, and reads those of the peers that the rank waits for. The
 * rank stops waiting for a peer that has refused the matching call.
 */
public final class RefusalTracker {
  private final Peers peers;
  private RankStatus own = RankStatus.INITIAL; // guarded by this
  private boolean isStopped; // guarded by this

  RefusalTracker(Peers peers) {
    this.peers = peers;
  }

  /**
   * Tells a waiting peer that this rank has refused the transfer with the given sequence number.
   */
  public synchronized void refuse(CallKind kind, int peer, long number, Throwable reason) {
    publish(own.with(own.refusals().plus(kind, peer, number, reason.toString())));
  }

  /**
   * Tells all waiting peers that a refusal has used up a collective's sequence number. Also
   * publishes how many numbers have been used up in the sends to every peer, and in the receives.
   */
  public synchronized void refuseAll(long collective, long sends, long receives, Throwable reason) {
    RefusedCalls refusals = own.refusals().plus(CallKind.BARRIER, 0, collective, reason.toString());
    publish(own.with(refusals.withTransfers(sends, receives)));
  }

  /**
   * Tells the peers that this process is exiting normally, so that its end does not count as a
   * death.
   */
  public synchronized void beginExit() {
    publish(own.withExiting());
  }

  synchronized void abort() {
    publish(own.withAborted());
  }

  synchronized void stalledIn(Call collective) {
    if (own.signature() != collective.signature) {
      publish(own.stalledIn(collective.signature, collective.count));
    }
  }

  /**
   * Returns the exception to throw if an awaited peer has refused the counterpart of {@code call},
   * or else null.
   */
  synchronized @Nullable JcclException checkRefused(int peer, CallRecord call) {
    RefusedCalls refusals = peers.status(peer).refusals();
    boolean refused = refusals.includeCounterpartOf(call, peers.rank());
    if (!refused && call.kind().isTransfer() && refusals.areAheadOf(own.refusals(), call)) {
      // The peer may have made its end of the transfer before its refusal, so its call counts
      // decide.
      ProgressReport report = peers.latestReport(peer);
      refused =
          report != null
              && report.skipped() >= refusals.skipped()
              && report.hasNotStarted(peers.rank(), call);
    }
    return refused ? peers.rankFailure(peer, "did not make its call: " + refusals.reason()) : null;
  }

  /** Stops all access to the shared state, which is about to be freed. */
  synchronized void stop() {
    isStopped = true;
  }

  private void publish(RankStatus status) {
    if (!isStopped && !status.equals(own)) {
      own = status;
      peers.publish(status);
    }
  }
}
