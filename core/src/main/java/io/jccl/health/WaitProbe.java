package io.jccl.health;

import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.health.WaitGraph.Member;
import io.jccl.os.HostInfo;
import io.jccl.peers.Peers;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.WaitChain;
import io.jccl.trace.Log;
import java.util.List;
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
  private static final long FIRST_LOOK_NANOS = 500_000_000;
  private static final long SHORTEST_PERIOD_NANOS = 100_000_000;
  private static final long LONGEST_PERIOD_NANOS = 1_000_000_000;

  /** How long a cycle must last to rule out that it comes from stale reports. */
  private static final long CONFIRMATION_NANOS = 1_000_000_000;

  private static final int MOST_PEERS_ASKED = 16;

  private final Member member;
  private final Peers peers;

  /** Distinguishes the current wait from all others in the job. It is 0 before the first check. */
  private long id;

  private long nextLookNanos = FIRST_LOOK_NANOS;
  private WaitChain chain = WaitChain.EMPTY;
  private long circleSinceNanos = -1;
  private long confirmationNanos = CONFIRMATION_NANOS;
  private boolean warned;

  WaitProbe(Member member) {
    this.member = member;
    peers = member.peers();
  }

  /**
   * Reads the peers' reports, if a check is due. Returns the reason why the wait can never end, or
   * null if none is proved.
   *
   * @param holdsUpUser whether the rank's caller may be waiting for these calls
   */
  public @Nullable JcclException look(
      Supplier<List<WaitDependency>> dependencies, boolean holdsUpUser, long stalledNanos) {
    if (stalledNanos < nextLookNanos) {
      return null;
    }
    nextLookNanos =
        stalledNanos + Math.clamp(stalledNanos / 32, SHORTEST_PERIOD_NANOS, LONGEST_PERIOD_NANOS);
    id = id != 0 ? id : ThreadLocalRandom.current().nextLong(1, Long.MAX_VALUE);
    WaitChain best = WaitChain.EMPTY;
    boolean isCircle = false;
    for (WaitDependency next : dependencies.get().stream().limit(MOST_PEERS_ASKED).toList()) {
      ProgressReport report = peers.latestReport(next.peer());
      JcclException fault = report == null ? null : fault(next, report);
      if (fault != null) {
        // The next check is due at once, because the caller may want to confirm the error.
        nextLookNanos = stalledNanos;
        return fault;
      }
      if (holdsUpUser && next.timeout().warns() && !isCircle) {
        WaitChain rest = report == null ? WaitChain.EMPTY : report.chain();
        WaitChain whole = rest.prepend(new WaitChain.WaitNode(id, callKey(next)), describe(next));
        isCircle = rest.contains(id) && whole.spansCalls();
        best = isCircle || whole.length() > best.length() ? whole : best;
      }
    }
    show(best);
    warnOfCircle(isCircle, stalledNanos);
    return null;
  }

  /** Resets the probe when the wait is over. */
  public void end() {
    if (id != 0) {
      // The program was able to break this cycle, so only a longer one gets the next warning.
      if (warned) {
        confirmationNanos = 2 * nextLookNanos;
      }
      id = 0;
      nextLookNanos = FIRST_LOOK_NANOS;
      circleSinceNanos = -1;
      warned = false;
      show(WaitChain.EMPTY);
    }
  }

  /**
   * Returns a sentence to append to a message, which describes the cycle that this wait is in. It
   * is empty if there is no cycle.
   */
  public String circle() {
    return circleSinceNanos < 0 ? "" : ". The cycle is: " + chain;
  }

  private @Nullable JcclException fault(WaitDependency wait, ProgressReport report) {
    CallRecord call = wait.call();
    if (report.closing() && report.hasNotStarted(peers.rank(), call)) {
      return peers.rankFailure(
          wait.peer(), "is closing its communicator without having made the matching call");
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
                  wait.peer(),
                  call.onGpu() ? "host" : "GPU"));
    }
    return null;
  }

  private long callKey(WaitDependency wait) {
    CallRecord call = wait.call();
    int sender = call.kind() == CallKind.SEND ? peers.rank() : wait.peer();
    int receiver = call.kind() == CallKind.SEND ? wait.peer() : peers.rank();
    long pair = call.kind().isTransfer() ? (long) sender << 16 | receiver : -1;
    return (pair << 32 | call.number()) * 31 + member.communicator().hashCode();
  }

  private String describe(WaitDependency wait) {
    return "rank %d (pid %d) waits in %s for rank %d of comm %s"
        .formatted(peers.rank(), HostInfo.PID, wait.call(), wait.peer(), member.communicator());
  }

  private void show(WaitChain next) {
    if (!next.equals(chain)) {
      chain = next;
      WaitGraph.update(this, member, next);
    }
  }

  private void warnOfCircle(boolean isCircle, long stalledNanos) {
    if (!isCircle) {
      circleSinceNanos = -1;
    } else if (circleSinceNanos < 0) {
      circleSinceNanos = stalledNanos;
    } else if (!warned && stalledNanos - circleSinceNanos > confirmationNanos) {
      warned = true;
      Log.warnUser(
          "ranks wait for each other in a cycle: "
              + chain
              + ". This is a deadlock, unless another thread or stream makes a missing call");
    }
  }
}
