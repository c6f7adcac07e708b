package io.jccl.health;

import io.jccl.JcclException;
import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;
import io.jccl.health.RankProgress.State;
import io.jccl.peers.Peers;
import io.jccl.peers.state.StallInfo;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Monitors a rank while none of its calls makes progress. It publishes the {@link StallInfo}, looks
 * for a deadlock, warns once, and at the time-out finds the ranks at fault. Only the thread that
 * runs the progress engine uses this class.
 */
public final class StallMonitor {
  private static final long SHOW_NANOS = 500_000_000;

  /** The rank's unfinished calls. */
  public interface Calls {
    Timeout shortestTimeout();

    List<WaitDependency> dependencies();

    /** Describes the current stall of the calls that have this time-out. */
    StallInfo describe(long id, Timeout timeout);
  }

  private final Peers peers;
  private final FailureDetector health;
  private final Calls calls;
  private final WaitProbe probe;
  private final long turnNanos;

  private long waits;
  private @Nullable Timeout timeout;
  private @Nullable StallInfo stall;
  private @Nullable DeadlockDetector deadlockDetector;
  private @Nullable StatusPoll statusPoll;
  private boolean warned;

  public StallMonitor(Peers peers, FailureDetector health, Calls calls) {
    this.peers = peers;
    this.health = health;
    this.calls = calls;
    probe = health.newProbe();
    int doublings = Integer.SIZE - Integer.numberOfLeadingZeros(peers.rank() / Peers.FIRST_POLLERS);
    turnNanos = doublings * 2L * StatusPoll.ANSWER_NANOS;
  }

  /**
   * Takes the steps that are due in a stall of this length. Returns the reason why further waiting
   * is pointless, or null if none is known.
   */
  public @Nullable JcclException keep(long stalledNanos) {
    Timeout limit = timeout != null ? timeout : calls.shortestTimeout();
    timeout = limit;
    if (stalledNanos < Math.min(SHOW_NANOS, limit.limit().toNanos() / 4)) {
      return null;
    }
    peers.sharedState().publishWaitedMillis(stalledNanos / 1_000_000);
    StallInfo shown = stall != null && isCurrent(stall) ? stall : begin(limit);
    JcclException proved = deadlockDetector == null ? null : deadlockDetector.poll();
    if (proved == null) {
      proved = probe.look(this::dependenciesOnHost, shown.isUserWaiting(), stalledNanos);
    }
    if (proved != null) {
      return proved;
    }
    long overdueNanos = stalledNanos - limit.limit().toNanos() - turnNanos;
    if (!warned && stalledNanos > limit.warningAfter().toNanos() + turnNanos) {
      warn(shown, limit, overdueNanos > 0);
    }
    return warned && overdueNanos > 0 ? timeOut(shown, limit, overdueNanos) : null;
  }

  /** Returns the dependencies of host calls. The GPU watchdog probes those of GPU calls. */
  private List<WaitDependency> dependenciesOnHost() {
    return calls.dependencies().stream().filter(each -> !each.call().onGpu()).toList();
  }

  /** Ends the stall, because a call has made progress or the rank has failed. */
  public void end() {
    if (timeout != null) {
      timeout = null;
    }
    if (stall != null) {
      probe.end();
      peers.sharedState().publishStall(null);
      stall = null;
      deadlockDetector = null;
      statusPoll = null;
      warned = false;
    }
  }

  /**
   * Returns whether the published stall is still accurate. A thread may have started or stopped
   * waiting for the background work.
   */
  private boolean isCurrent(StallInfo shown) {
    return !shown.blocking().isEmpty() || shown.isUserWaiting() == health.mayBeAwaited();
  }

  private StallInfo begin(Timeout limit) {
    StallInfo begun = calls.describe(++waits, limit);
    stall = begun;
    peers.sharedState().publishStall(begun);
    if (begun.blocking().stream().anyMatch(call -> call.kind().isTransfer())) {
      deadlockDetector = new DeadlockDetector(peers);
    }
    return begun;
  }

  /** Warns of the stall. Of the ranks that wait in one collective, only the lowest warns. */
  private void warn(StallInfo shown, Timeout limit, boolean isOverdue) {
    if (statusPoll == null
        && (!health.stallReporter().mayWarnOf(shown.call(), limit)
            || peers.isLowerRankStalledIn(shown.call()))) {
      warned = true;
      return;
    }
    StatusPoll taken = statusPoll();
    if (taken != null) {
      if (!hasLowerRankIn(shown.call(), taken)) {
        health.stallReporter().warn(shown.call(), limit, late(shown, taken), shown.awaited());
      }
      warned = true;
      // With a short time-out, one status poll serves both the warning and the time-out.
      statusPoll = isOverdue ? taken : null;
    }
  }

  private boolean hasLowerRankIn(CallRecord call, StatusPoll taken) {
    return !call.kind().isTransfer()
        && IntStream.range(0, peers.rank())
            .mapToObj(taken::progress)
            .anyMatch(rank -> rank.state() == State.WAITING && call.equals(rank.call()));
  }

  private @Nullable JcclException timeOut(StallInfo shown, Timeout limit, long overdueNanos) {
    StatusPoll taken = statusPoll();
    if (taken == null) {
      return null;
    }
    List<RankProgress> late = late(shown, taken);
    // If all ranks answer here, another rank may find one that it cannot reach, so it gets time to
    // report that. The same holds for a rank that has just failed, whose failure message is still
    // in flight.
    boolean defers =
        peers.remotePeers() != null
            && (late.isEmpty() || late.stream().anyMatch(rank -> rank.state() == State.FAILED));
    return defers && overdueNanos < 2 * StatusPoll.ANSWER_NANOS
        ? null
        : health.stallReporter().timedOut(shown.call(), limit, late, shown.awaited(), probe);
  }

  /** Polls the status of all ranks. Returns the poll once it is complete, and null until then. */
  private @Nullable StatusPoll statusPoll() {
    StatusPoll asked = statusPoll != null ? statusPoll : new StatusPoll(peers);
    statusPoll = asked;
    return asked.askAll() ? asked : null;
  }

  private List<RankProgress> late(StallInfo shown, StatusPoll taken) {
    return StragglerFinder.behind(shown, taken, peers.size()).stream()
        .map(taken::progress)
        .toList();
  }
}
