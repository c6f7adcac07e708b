package io.jccl.health;

import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;
import io.jccl.call.TimeoutMessages;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.state.StallInfo;
import io.jccl.trace.Log;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Describes which ranks are late and what they are doing, for warnings, time-outs and {@code jccl
 * status}. It never fails a rank itself. Any thread may use this class.
 */
public final class StallReporter {
  /** The most stragglers that a message describes in detail. */
  private static final int MAX_EXPLAINED_RANKS = 4;

  private final Peers peers;
  private final Timeout timeout;
  private final Supplier<@Nullable JcclException> peerFailure;
  private boolean isStopped; // guarded by this
  private @Nullable CallRecord warnedOf; // guarded by this
  private long warnedAt; // guarded by this

  /**
   * Whether a wait with no time-out has been reported. Such waits are normal, so only the first is
   * reported.
   */
  private boolean warnedWithoutLimit; // guarded by this

  StallReporter(Peers peers, Timeout timeout, Supplier<@Nullable JcclException> peerFailure) {
    this.peers = peers;
    this.timeout = timeout;
    this.peerFailure = peerFailure;
  }

  /**
   * Returns the progress of all ranks, or an empty list once this rank has closed. Waits up to a
   * second for their answers.
   */
  public List<RankProgress> pollAllRanks() {
    StatusPoll statusPoll = new StatusPoll(peers);
    for (long start = MonotonicClock.nanoTime(); ; Polling.pause(start)) {
      synchronized (this) {
        if (isStopped || statusPoll.askAll()) {
          return isStopped ? List.of() : statusPoll.progresses();
        }
      }
    }
  }

  /**
   * Returns a time-out that names the ranks that do not answer, once a wait outside any call nears
   * the limit, or else null. The ranks that this one waits for may only be waiting for those.
   */
  @Nullable JcclException timeoutIfUnresponsive(String what, long waitedNanos) {
    long limitNanos = timeout.limit().toNanos();
    long dueNanos = Math.max(limitNanos - StatusPoll.ANSWER_NANOS, limitNanos / 2);
    if (waitedNanos <= dueNanos || peers.rank() >= Peers.FIRST_POLLERS) {
      return null;
    }
    List<RankProgress> silent =
        pollAllRanks().stream()
            .filter(rank -> rank.activity() == RankProgress.RankActivity.SILENT)
            .toList();
    return silent.isEmpty()
        ? null
        : timeoutException(what, timeout, silent, List.of(), explanations(silent, null));
  }

  /**
   * Checks a stalled GPU call. Warns of the ranks that it waits for, and throws at the time-out.
   */
  public void check(
      CallRecord call, Timeout limit, List<Integer> awaited, long stalledNanos, WaitProbe probe) {
    if (stalledNanos > limit.limit().toNanos()) {
      throw timedOut(call, limit, findStragglers(call, awaited), awaited, probe);
    }
    boolean isLowest =
        call.kind().isTransfer() || IntStream.range(0, peers.rank()).allMatch(awaited::contains);
    if (stalledNanos > limit.warningAfter().toNanos()
        && isLowest
        && !hasWarnedWithin(stalledNanos)
        && mayWarnOf(call, limit)) {
      warn(call, limit, findStragglers(call, awaited), awaited);
    }
  }

  /** Several of a GPU rank's queues may stall together, and one warning then serves them all. */
  private synchronized boolean hasWarnedWithin(long nanos) {
    return warnedOf != null && MonotonicClock.nanoTime() - warnedAt < nanos;
  }

  synchronized boolean mayWarnOf(CallRecord call, Timeout limit) {
    return limit.warns() && !call.equals(warnedOf) && (limit.isLimited() || !warnedWithoutLimit);
  }

  /**
   * Finds the stragglers that hold up a call. In a ring, the awaited ranks may themselves be
   * waiting for the rank that is really late.
   */
  private List<RankProgress> findStragglers(CallRecord call, List<Integer> awaited) {
    StatusPoll statusPoll = new StatusPoll(peers);
    Polling.until(statusPoll::askAll);
    StallInfo stall = new StallInfo(0, call, awaited, true, List.of());
    List<Integer> behind =
        StragglerFinder.find(stall, statusPoll, peers.size()).stream()
            .filter(rank -> rank != peers.rank())
            .toList();
    return (behind.isEmpty() ? awaited : behind).stream().map(statusPoll::progress).toList();
  }

  /**
   * Warns at most once for each call. The warning names the {@code awaited} ranks if there are no
   * stragglers.
   */
  synchronized void warn(
      CallRecord call, Timeout limit, List<RankProgress> stragglers, List<Integer> awaited) {
    if (mayWarnOf(call, limit)) {
      warnedOf = call;
      warnedAt = MonotonicClock.nanoTime();
      warnedWithoutLimit |= !limit.isLimited();
      Log.warnUser(
          TimeoutMessages.warning(subject(call), ranksToName(stragglers, awaited), limit)
              + explanations(stragglers, call)
              + advice(call));
    }
  }

  /** Returns the exception for a call that has timed out. */
  JcclException timedOut(
      CallRecord call,
      Timeout limit,
      List<RankProgress> stragglers,
      List<Integer> awaited,
      WaitProbe probe) {
    String details = explanations(stragglers, call) + probe.describeCycle() + advice(call);
    return timeoutException(subject(call), limit, stragglers, awaited, details);
  }

  /**
   * Returns a hint for a stalled GPU transfer. A peer's call history does not show whether a call
   * that it enqueued on a stream has started.
   */
  private static String advice(CallRecord call) {
    return call.onGpu() && call.kind().isTransfer()
        ? ". A call on a stream waits behind the earlier ones, so put an exchange in one group"
        : "";
  }

  /**
   * A peer's failure takes precedence, because a peer that has failed during the status poll looks
   * late or silent. A rank that was itself stopped may also learn of a failure only then.
   */
  private JcclException timeoutException(
      String what,
      Timeout limit,
      List<RankProgress> stragglers,
      List<Integer> awaited,
      String details) {
    JcclException earlier = peerFailure.get();
    if (earlier != null) {
      return earlier;
    }
    String source = limit.equals(timeout) ? "JCCL_TIMEOUT" : "withTimeout";
    return new JcclTimeoutException(
        ranks(stragglers),
        TimeoutMessages.timedOut(what, ranksToName(stragglers, awaited), limit.limit(), source)
            + details);
  }

  private String subject(CallRecord call) {
    return "rank " + peers.rank() + ", in " + call + ",";
  }

  private static List<Integer> ranksToName(List<RankProgress> stragglers, List<Integer> awaited) {
    return stragglers.isEmpty() ? awaited : ranks(stragglers);
  }

  private static List<Integer> ranks(List<RankProgress> progresses) {
    return progresses.stream().map(RankProgress::rank).toList();
  }

  private String explanations(List<RankProgress> stragglers, @Nullable CallRecord stalled) {
    RemotePeers remotePeers = peers.remotePeers();
    return stragglers.stream()
            .limit(MAX_EXPLAINED_RANKS)
            .map(rank -> ". " + rank.explanation(stalled))
            .collect(joining())
        + (stragglers.isEmpty()
            ? ". No rank is late: they wait for each other, the network or a GPU"
            : "")
        + (remotePeers == null ? "" : remotePeers.describePendingAttempts(false));
  }

  /** Stops all reads of the shared state, which is about to be freed. */
  synchronized void stop() {
    isStopped = true;
  }
}
