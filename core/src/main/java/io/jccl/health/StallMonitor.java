package io.jccl.health;

import io.jccl.JcclException;
import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;
import io.jccl.health.RankProgress.RankActivity;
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
  private static final long PUBLISH_NANOS = 500_000_000;

  /** The rank's unfinished calls. */
  public interface StalledCalls {
    Timeout shortestTimeout();

    List<WaitDependency> dependencies();

    /** Describes the current stall of the calls that have this time-out. */
    StallInfo describe(long id, Timeout timeout);
  }

  private final Peers peers;
  private final FailureDetector failureDetector;
  private final StalledCalls calls;
  private final WaitProbe probe;
  private final long staggerNanos;

  private long stallCount;
  private @Nullable Timeout timeout;
  private @Nullable StallInfo stall;
  private @Nullable DeadlockDetector deadlockDetector;
  private @Nullable StatusPoll statusPoll;
  private boolean warned;

  public StallMonitor(Peers peers, FailureDetector failureDetector, StalledCalls calls) {
    this.peers = peers;
    this.failureDetector = failureDetector;
    this.calls = calls;
    probe = failureDetector.newProbe();
    int doublings = Integer.SIZE - Integer.numberOfLeadingZeros(peers.rank() / Peers.FIRST_POLLERS);
    staggerNanos = doublings * 2L * StatusPoll.ANSWER_NANOS;
  }

  /**
   * Takes the steps that are due in a stall of this length. Returns the reason why further waiting
   * is pointless, or null if none is known.
   */
  public @Nullable JcclException check(long stalledNanos) {
    Timeout limit = timeout != null ? timeout : calls.shortestTimeout();
    timeout = limit;
    if (stalledNanos < Math.min(PUBLISH_NANOS, limit.limit().toNanos() / 4)) {
      return null;
    }
    peers.sharedState().publishWaitedMillis(stalledNanos / 1_000_000);
    StallInfo published = stall != null && isCurrent(stall) ? stall : begin(limit);
    JcclException error = deadlockDetector == null ? null : deadlockDetector.poll();
    if (error == null) {
      error = probe.check(this::dependenciesOnHost, published.isUserWaiting(), stalledNanos);
    }
    if (error != null) {
      return error;
    }
    long overdueNanos = stalledNanos - limit.limit().toNanos() - staggerNanos;
    if (!warned && stalledNanos > limit.warningAfter().toNanos() + staggerNanos) {
      warn(published, limit, overdueNanos > 0);
    }
    return warned && overdueNanos > 0 ? timeOut(published, limit, overdueNanos) : null;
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
  private boolean isCurrent(StallInfo published) {
    return !published.blocking().isEmpty()
        || published.isUserWaiting() == failureDetector.mayBeAwaited();
  }

  private StallInfo begin(Timeout limit) {
    StallInfo begun = calls.describe(++stallCount, limit);
    stall = begun;
    peers.sharedState().publishStall(begun);
    if (begun.blocking().stream().anyMatch(call -> call.kind().isTransfer())) {
      deadlockDetector = new DeadlockDetector(peers);
    }
    return begun;
  }

  /** Warns of the stall. Of the ranks that wait in one collective, only the lowest warns. */
  private void warn(StallInfo published, Timeout limit, boolean isOverdue) {
    if (statusPoll == null
        && (!failureDetector.stallReporter().mayWarnOf(published.call(), limit)
            || peers.isLowerRankStalledIn(published.call()))) {
      warned = true;
      return;
    }
    StatusPoll completedPoll = pollAllRanks();
    if (completedPoll != null) {
      if (!hasLowerRankIn(published.call(), completedPoll)) {
        failureDetector
            .stallReporter()
            .warn(
                published.call(), limit, stragglers(published, completedPoll), published.awaited());
      }
      warned = true;
      // With a short time-out, one status poll serves both the warning and the time-out.
      statusPoll = isOverdue ? completedPoll : null;
    }
  }

  private boolean hasLowerRankIn(CallRecord call, StatusPoll completedPoll) {
    return !call.kind().isTransfer()
        && IntStream.range(0, peers.rank())
            .mapToObj(completedPoll::progress)
            .anyMatch(rank -> rank.activity() == RankActivity.WAITING && call.equals(rank.call()));
  }

  private @Nullable JcclException timeOut(StallInfo published, Timeout limit, long overdueNanos) {
    StatusPoll completedPoll = pollAllRanks();
    if (completedPoll == null) {
      return null;
    }
    List<RankProgress> stragglers = stragglers(published, completedPoll);
    // If all ranks answer here, another rank may find one that it cannot reach, so it gets time to
    // report that. The same holds for a rank that has just failed, whose failure message is still
    // in flight.
    boolean shouldDefer =
        peers.remotePeers() != null
            && (stragglers.isEmpty()
                || stragglers.stream().anyMatch(rank -> rank.activity() == RankActivity.FAILED));
    return shouldDefer && overdueNanos < 2 * StatusPoll.ANSWER_NANOS
        ? null
        : failureDetector
            .stallReporter()
            .timedOut(published.call(), limit, stragglers, published.awaited(), probe);
  }

  /** Polls the status of all ranks. Returns the poll once it is complete, and null until then. */
  private @Nullable StatusPoll pollAllRanks() {
    StatusPoll current = statusPoll != null ? statusPoll : new StatusPoll(peers);
    statusPoll = current;
    return current.askAll() ? current : null;
  }

  private List<RankProgress> stragglers(StallInfo published, StatusPoll completedPoll) {
    return StragglerFinder.find(published, completedPoll, peers.size()).stream()
        .map(completedPoll::progress)
        .toList();
  }
}
