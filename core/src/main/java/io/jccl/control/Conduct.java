package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.call.Call;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A rank's {@link Status}, and what it makes of those of the peers that it waits for: it gives up
 * on one whose call was refused, or that is closing without the matching transfer.
 */
public final class Conduct {
  /** How long such a peer has to come after all, from when a waiting rank first sees its status. */
  private static final long GRACE_NANOS = 1_000_000_000;

  private record Sighting(Status status, long since) {}

  private final Peers peers;
  private final Map<Integer, Sighting> sightings = new HashMap<>(); // guarded by this
  private Status own = Status.PLAIN; // guarded by this
  private boolean retired; // guarded by this
  private volatile long refusals;

  /** Whether a call has been refused, and none that was made after it has succeeded yet. */
  private volatile boolean atFault;

  Conduct(Peers peers) {
    this.peers = peers;
  }

  /** Tells waiting peers that this rank's call threw before it was made. */
  public synchronized void refuse(Throwable reason) {
    refusals = refusals + 1;
    atFault = true;
    show(own.refused(refusals, reason.toString()));
  }

  /** Notes that a call is being made. Returns what to give to {@link #succeeded}. */
  public long proceed() {
    if (atFault) {
      synchronized (this) {
        show(own.refused(0, ""));
      }
    }
    return refusals;
  }

  public void succeeded(long refusalsBefore) {
    if (atFault) {
      synchronized (this) {
        atFault = refusalsBefore != refusals;
      }
    }
  }

  /** Tells waiting peers that this rank will make no more calls. */
  public synchronized void beginClosing() {
    show(own.closingNow());
  }

  synchronized void stalledIn(Call collective) {
    if (own.signature() != collective.signature) {
      show(own.stalledIn(collective.signature, collective.count));
    }
  }

  /** Why a peer for which this rank has waited a while will not come, if its status says so. */
  synchronized @Nullable JcclException verdict(int peer, boolean inTransfer) {
    Status status = peers.status(peer);
    // If this rank's call was refused too, the two made the same mistake and are still in step.
    boolean refused = status.refusal() != 0 && !atFault;
    if (!refused && !(inTransfer && status.closing() && own.closing())) {
      return null;
    }
    long now = System.nanoTime();
    Sighting first = sightings.get(peer);
    if (first == null || first.status.refusal() != status.refusal()) {
      sightings.put(peer, new Sighting(status, now));
    } else if (now - first.since > GRACE_NANOS) {
      return peers.blame(
          peer,
          refused
              ? "did not make its call: " + status.reason()
              : "is closing its communicator without having made the matching call");
    }
    return null;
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
