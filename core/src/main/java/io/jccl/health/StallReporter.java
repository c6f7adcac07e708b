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
import io.jccl.wait.Polling;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Says which ranks are late and where they are: in a warning, in a time-out, and to {@code jccl
 * status}. It fails no rank itself. Any thread may use this.
 */
public final class StallReporter {
  /** Of so many late ranks, a message gives an account. */
  private static final int MOST_ACCOUNTS = 4;

  private final Peers peers;
  private final Timeout timeout;
  private final Supplier<@Nullable JcclException> peerFailure;
  private boolean retired; // guarded by this
  private @Nullable CallRecord warnedOf; // guarded by this

  /** With no time-out, long waits are normal, so only the first is reported. */
  private boolean warnedWithoutLimit; // guarded by this

  StallReporter(Peers peers, Timeout timeout, Supplier<@Nullable JcclException> peerFailure) {
    this.peers = peers;
    this.timeout = timeout;
    this.peerFailure = peerFailure;
  }

  /** Where all ranks are; nothing once this one has closed. Waits a second for their answers. */
  public List<RankProgress> census() {
    StatusPoll statusPoll = new StatusPoll(peers);
    for (long start = System.nanoTime(); ; Polling.pause(start)) {
      synchronized (this) {
        if (retired || statusPoll.askAll()) {
          return retired ? List.of() : statusPoll.progresses();
        }
      }
    }
  }

  /**
   * The time-out for ranks that do not answer, once a wait that is no call's nears it. Those that
   * it waits for may only be waiting for them.
   */
  @Nullable JcclTimeoutException silence(String what, long waitedNanos) {
    long limitNanos = timeout.limit().toNanos();
    long dueNanos = Math.max(limitNanos - StatusPoll.ANSWER_NANOS, limitNanos / 2);
    if (waitedNanos <= dueNanos || peers.rank() >= Peers.FIRST_POLLERS) {
      return null;
    }
    List<RankProgress> silent =
        census().stream().filter(rank -> rank.state() == RankProgress.State.SILENT).toList();
    return silent.isEmpty() ? null : overrun(what, timeout, silent, List.of(), "");
  }

  /** Warns and then throws, when the time has come, of ranks for which a GPU's call waits. */
  public void check(
      CallRecord call, Timeout limit, List<Integer> awaited, long stalledNanos, WaitProbe probe) {
    if (stalledNanos > limit.limit().toNanos()) {
      throw timedOut(call, limit, late(call, awaited), awaited, probe);
    }
    boolean isLowest =
        call.kind().isTransfer() || IntStream.range(0, peers.rank()).allMatch(awaited::contains);
    if (stalledNanos > limit.warningAfter().toNanos() && isLowest && mayWarnOf(call, limit)) {
      warn(call, limit, late(call, awaited), awaited);
    }
  }

  synchronized boolean mayWarnOf(CallRecord call, Timeout limit) {
    return limit.warns() && !call.equals(warnedOf) && (limit.isLimited() || !warnedWithoutLimit);
  }

  /** Along a ring, those who are awaited may themselves be waiting for one that is really late. */
  private List<RankProgress> late(CallRecord call, List<Integer> awaited) {
    StatusPoll statusPoll = new StatusPoll(peers);
    Polling.until(statusPoll::askAll);
    StallInfo stall = new StallInfo(0, call, awaited, true, List.of());
    List<Integer> behind =
        StragglerFinder.behind(stall, statusPoll, peers.size()).stream()
            .filter(rank -> rank != peers.rank())
            .toList();
    return (behind.isEmpty() ? awaited : behind).stream().map(statusPoll::progress).toList();
  }

  /** Warns once of each call. {@code awaited} are named if no rank is {@code late}. */
  synchronized void warn(
      CallRecord call, Timeout limit, List<RankProgress> late, List<Integer> awaited) {
    if (mayWarnOf(call, limit)) {
      warnedOf = call;
      warnedWithoutLimit |= !limit.isLimited();
      Log.alert(
          TimeoutMessages.warning(subject(call), named(late, awaited), limit)
              + accounts(late)
              + advice(call));
    }
  }

  /**
   * The error of a call whose time is up. A peer's failure takes precedence, because a peer that
   * has failed during the census no longer waits, and so looks late itself.
   */
  JcclException timedOut(
      CallRecord call,
      Timeout limit,
      List<RankProgress> late,
      List<Integer> awaited,
      WaitProbe probe) {
    JcclException earlier = peerFailure.get();
    return earlier != null
        ? earlier
        : overrun(subject(call), limit, late, awaited, probe.circle() + advice(call));
  }

  /** A peer's diary does not tell whether a call that it has put on a stream has started there. */
  private static String advice(CallRecord call) {
    return call.onGpu() && call.kind().isTransfer()
        ? ". A call on a stream waits behind the earlier ones, so put an exchange in one group"
        : "";
  }

  private JcclTimeoutException overrun(
      String what, Timeout limit, List<RankProgress> late, List<Integer> awaited, String advice) {
    String source = limit.equals(timeout) ? "JCCL_TIMEOUT" : "withTimeout";
    return new JcclTimeoutException(
        ranks(late),
        TimeoutMessages.overrun(what, named(late, awaited), limit.limit(), source)
            + accounts(late)
            + advice);
  }

  private String subject(CallRecord call) {
    return "rank " + peers.rank() + ", in " + call + ",";
  }

  private static List<Integer> named(List<RankProgress> late, List<Integer> awaited) {
    return late.isEmpty() ? awaited : ranks(late);
  }

  private static List<Integer> ranks(List<RankProgress> progresses) {
    return progresses.stream().map(RankProgress::rank).toList();
  }

  private String accounts(List<RankProgress> late) {
    RemotePeers remotePeers = peers.remotePeers();
    return late.stream().limit(MOST_ACCOUNTS).map(rank -> ". " + rank.account()).collect(joining())
        + (late.isEmpty()
            ? ". No rank is late: they wait for each other, the network or a GPU"
            : "")
        + (remotePeers == null ? "" : remotePeers.obstacles(false));
  }

  /** Stops reading the boards, which are about to be freed. */
  synchronized void retire() {
    retired = true;
  }
}
