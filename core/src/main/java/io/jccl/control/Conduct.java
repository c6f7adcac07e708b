package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.call.Note;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A rank's {@link Status}, and what it makes of those of the peers that it waits for: it gives up
 * on one that has refused the matching call.
 */
public final class Conduct {
  /** How long a transfer that a peer made before it dropped unknown calls has to move. */
  private static final long GRACE_NANOS = 1_000_000_000;

  private record Sighting(long epoch, long since) {}

  private final Peers peers;
  private final Map<Integer, Sighting> sightings = new HashMap<>(); // guarded by this
  private Status own = Status.PLAIN; // guarded by this
  private boolean retired; // guarded by this

  Conduct(Peers peers) {
    this.peers = peers;
  }

  /** Tells waiting peers that this rank's call of some number threw before it was made. */
  public synchronized void refuse(Kind kind, int peer, long number, long epoch, Throwable reason) {
    show(own.with(own.refusals().plus(kind, peer, number, epoch, reason.toString())));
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
  synchronized @Nullable JcclException verdict(int peer, Note call) {
    Refusals refusals = peers.status(peer).refusals();
    boolean refused =
        refusals.includeCounterpartOf(call, peers.rank())
            || (call.kind().isTransfer() && hasStayedAhead(peer, refusals.epoch()));
    return refused ? peers.blame(peer, "did not make its call: " + refusals.reason()) : null;
  }

  /** Whether a peer has long been known to have dropped calls that this rank has not. */
  private boolean hasStayedAhead(int peer, long epoch) {
    if (epoch <= own.refusals().epoch()) {
      return false;
    }
    Sighting first = sightings.get(peer);
    if (first == null || first.epoch <= own.refusals().epoch()) {
      first = new Sighting(epoch, System.nanoTime());
      sightings.put(peer, first);
    }
    return System.nanoTime() - first.since > GRACE_NANOS;
  }

  /** Stops touching the board, which is about to be freed. */
  synchronized void retire() {
    retired = true;
  }

  private void show(Status status) {
    if (!retired && !status.equals(own)) {
      own = status;
      peers.show(status);
    }
  }
}
