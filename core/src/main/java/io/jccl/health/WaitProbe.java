package io.jccl.health;

import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.health.WaitGraph.GraphRank;
import io.jccl.os.HostInfo;
import io.jccl.peers.Peers;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.WaitChain;
import io.jccl.trace.Log;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Reads the {@link ProgressReport}s of the peers that a stalled call waits for. It returns the
 * errors that those reports prove. Of a cycle in the {@link WaitGraph} it only warns, because
 * another thread might still break the cycle. One thread at a time uses a probe, for one wait after
 * another.
 */
public final class WaitProbe {
  private static final long FIRST_CHECK_NANOS = 500_000_000;
  private static final long MIN_PERIOD_NANOS = 100_000_000;
  private static final long MAX_PERIOD_NANOS = 1_000_000_000;

  /** How long a cycle must last to rule out that it comes from stale reports. */
  private static final long CONFIRMATION_NANOS = 1_000_000_000;

  private static final int MAX_PEERS_ASKED = 16;

  private final GraphRank graphRank;
  private final Peers peers;
  private final Supplier<@Nullable JcclException> peerFailure;

  /** Distinguishes the current wait from all others in the job. It is 0 before the first check. */
  private long id;

  private long nextCheckNanos = FIRST_CHECK_NANOS;
  private WaitChain chain = WaitChain.EMPTY;
  private long cycleSinceNanos = -1;
  private long confirmationNanos = CONFIRMATION_NANOS;
  private boolean warned;

  WaitProbe(GraphRank graphRank, Supplier<@Nullable JcclException> peerFailure) {
    this.peerFailure = peerFailure;
    this.graphRank = graphRank;
    peers = graphRank.peers();
  }

  /**
   * Reads the peers' reports, if a check is due. Returns the reason why the wait can never end, or
   * null if none is proved.
   *
   * @param blocksCaller whether the rank's caller may be waiting for these calls
   */
  public @Nullable JcclException check(
      Supplier<List<WaitDependency>> dependencies, boolean blocksCaller, long stalledNanos) {
    if (stalledNanos < nextCheckNanos) {
      return null;
    }
    nextCheckNanos =
        stalledNanos + Math.clamp(stalledNanos / 32, MIN_PERIOD_NANOS, MAX_PERIOD_NANOS);
    id = id != 0 ? id : ThreadLocalRandom.current().nextLong(1, Long.MAX_VALUE);
    WaitChain best = WaitChain.EMPTY;
    boolean isCycle = false;
    for (WaitDependency next : dependencies.get().stream().limit(MAX_PEERS_ASKED).toList()) {
      ProgressReport report = peers.latestReport(next.peer());
      JcclException error = report == null ? null : findError(next, report);
      if (error != null) {
        // The next check is due at once, because the caller may want to confirm the error.
        nextCheckNanos = stalledNanos;
        // A peer that is closing because it has just failed announced the real cause before.
        return Objects.requireNonNullElse(peerFailure.get(), error);
      }
      if (blocksCaller && next.timeout().warns() && !isCycle) {
        WaitChain rest =
            report == null || report.waitsAfter(next.call()) ? WaitChain.EMPTY : report.chain();
        WaitChain whole = rest.prepend(new WaitChain.WaitNode(id, callKey(next)), describe(next));
        isCycle = rest.contains(id) && whole.spansCalls();
        best = isCycle || whole.length() > best.length() ? whole : best;
      }
    }
    publish(best);
    warnOfCycle(isCycle, stalledNanos);
    return null;
  }

  /** Resets the probe when the wait is over. */
  public void end() {
    if (id != 0) {
      // The program was able to break this cycle, so only a longer one gets the next warning.
      if (warned) {
        confirmationNanos = 2 * nextCheckNanos;
      }
      id = 0;
      nextCheckNanos = FIRST_CHECK_NANOS;
      cycleSinceNanos = -1;
      warned = false;
      publish(WaitChain.EMPTY);
    }
  }

  /**
   * Returns a sentence to append to a message, which describes the cycle that this wait is in. It
   * is empty if there is no cycle.
   */
  public String describeCycle() {
    return cycleSinceNanos < 0 ? "" : ". The cycle is: " + chain;
  }

  private @Nullable JcclException findError(WaitDependency dependency, ProgressReport report) {
    CallRecord call = dependency.call();
    if (report.closing() && report.hasNotStarted(peers.rank(), call)) {
      return peers.rankFailure(
          dependency.peer(), "is closing its communicator without having made the matching call");
    }
    if (call.kind().isTransfer() && report.usedOtherMemoryFor(peers.rank(), call)) {
      return new MismatchException(
          ("ranks disagree: transfer #%d of rank %d is %s in %s memory, but rank %d made the other"
                  + " end in %s memory. Both ends must use GPU memory, or neither.")
              .formatted(
                  call.number(),
                  peers.rank(),
                  call,
                  call.onGpu() ? "GPU" : "host",
                  dependency.peer(),
                  call.onGpu() ? "host" : "GPU"));
    }
    return null;
  }

  private long callKey(WaitDependency dependency) {
    CallRecord call = dependency.call();
    int sender = call.kind() == CallKind.SEND ? peers.rank() : dependency.peer();
    int receiver = call.kind() == CallKind.SEND ? dependency.peer() : peers.rank();
    long pair = call.kind().isTransfer() ? (long) sender << 16 | receiver : -1;
    return (pair << 32 | call.number()) * 31 + graphRank.communicator().hashCode();
  }

  private String describe(WaitDependency dependency) {
    return "rank %d (pid %d) waits in %s for rank %d of comm %s"
        .formatted(
            peers.rank(),
            HostInfo.PID,
            dependency.call(),
            dependency.peer(),
            graphRank.communicator());
  }

  private void publish(WaitChain next) {
    if (!next.equals(chain)) {
      chain = next;
      WaitGraph.update(this, graphRank, next);
    }
  }

  private void warnOfCycle(boolean isCycle, long stalledNanos) {
    if (!isCycle) {
      cycleSinceNanos = -1;
    } else if (cycleSinceNanos < 0) {
      cycleSinceNanos = stalledNanos;
    } else if (!warned && stalledNanos - cycleSinceNanos > confirmationNanos) {
      warned = true;
      Log.warnUser(
          "ranks wait for each other in a cycle: "
              + chain
              + ". This is a deadlock, unless another thread or stream makes a missing call");
    }
  }
}
