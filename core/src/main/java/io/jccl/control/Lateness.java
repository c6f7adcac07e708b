package io.jccl.control;

import static java.util.stream.Collectors.joining;

import io.jccl.JcclTimeoutException;
import io.jccl.call.Note;
import io.jccl.trace.Log;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Says which ranks are late and where they are: in a warning, in a time-out, and to {@code jccl
 * status}. It fails no rank itself. Any thread may use this.
 */
public final class Lateness {
  /** Of so many late ranks, a message gives an account. */
  private static final int MOST_ACCOUNTS = 4;

  private static final long PAUSE_NANOS = 5_000_000;

  private final Peers peers;
  private final Duration timeout;
  private boolean retired; // guarded by this
  private @Nullable Note warnedOf; // guarded by this

  Lateness(Peers peers, Duration timeout) {
    this.peers = peers;
    this.timeout = timeout;
  }

  /** Where all ranks are; nothing once this one has closed. Waits a second for their answers. */
  public List<Standing> census() {
    for (Census census = new Census(peers); ; LockSupport.parkNanos(PAUSE_NANOS)) {
      synchronized (this) {
        if (retired || census.askAll()) {
          return retired ? List.of() : census.standings();
        }
      }
    }
  }

  /**
   * The time-out for ranks that do not answer, once a wait that is no call's nears it. Those that
   * it waits for may only be waiting for them.
   */
  @Nullable JcclTimeoutException silence(String what, long waitedNanos) {
    long dueNanos = Math.max(timeout.toNanos() - Census.ANSWER_NANOS, timeout.toNanos() / 2);
    if (waitedNanos <= dueNanos || peers.rank() >= Vigil.CENSUS_TAKERS) {
      return null;
    }
    List<Standing> silent =
        census().stream().filter(rank -> rank.state() == Standing.State.SILENT).toList();
    return silent.isEmpty() ? null : overrun(what, silent, List.of(), "");
  }

  /** Warns and then throws, when the time has come, of ranks for which a GPU's call waits. */
  public void check(Note call, List<Integer> awaited, long stalledNanos) {
    if (stalledNanos > timeout.toNanos()) {
      throw timedOut(call, late(call, awaited), awaited);
    }
    boolean isLowest =
        call.kind().isTransfer() || IntStream.range(0, peers.rank()).allMatch(awaited::contains);
    if (stalledNanos > Patience.warningAfter(timeout).toNanos() && isLowest && !hasWarnedOf(call)) {
      warn(call, late(call, awaited), awaited);
    }
  }

  private synchronized boolean hasWarnedOf(Note call) {
    return call.equals(warnedOf);
  }

  /** Along a ring, those who are awaited may themselves be waiting for one that is really late. */
  private List<Standing> late(Note call, List<Integer> awaited) {
    Census census = new Census(peers);
    while (!census.askAll()) {
      LockSupport.parkNanos(PAUSE_NANOS);
    }
    Wait wait = new Wait(0, call, awaited, true, List.of(), List.of());
    List<Integer> behind =
        Laggards.behind(wait, census, peers.size()).stream()
            .filter(rank -> rank != peers.rank())
            .toList();
    return (behind.isEmpty() ? awaited : behind).stream().map(census::standing).toList();
  }

  /** Warns once of each call. {@code awaited} are named if no rank is {@code late}. */
  synchronized void warn(Note call, List<Standing> late, List<Integer> awaited) {
    if (!call.equals(warnedOf)) {
      warnedOf = call;
      Log.alert(
          Patience.warning(subject(call), named(late, awaited), timeout)
              + accounts(late)
              + advice(call));
    }
  }

  JcclTimeoutException timedOut(Note call, List<Standing> late, List<Integer> awaited) {
    return overrun(subject(call), late, awaited, advice(call));
  }

  /** A peer's diary does not tell whether a call that it has put on a stream has started there. */
  private static String advice(Note call) {
    return call.onGpu() && call.kind().isTransfer()
        ? ". A call on a stream waits behind the earlier ones, so put an exchange in one group; and both ends need GPU memory"
        : "";
  }

  private JcclTimeoutException overrun(
      String what, List<Standing> late, List<Integer> awaited, String advice) {
    return new JcclTimeoutException(
        ranks(late),
        Patience.overrun(what, named(late, awaited), timeout) + accounts(late) + advice);
  }

  private String subject(Note call) {
    return "rank " + peers.rank() + ", in " + call + ",";
  }

  private static List<Integer> named(List<Standing> late, List<Integer> awaited) {
    return late.isEmpty() ? awaited : ranks(late);
  }

  private static List<Integer> ranks(List<Standing> standings) {
    return standings.stream().map(Standing::rank).toList();
  }

  private String accounts(List<Standing> late) {
    Network network = peers.network();
    return late.stream().limit(MOST_ACCOUNTS).map(rank -> ". " + rank.account()).collect(joining())
        + (late.isEmpty() ? ". No rank is late: they wait for each other, or for the network" : "")
        + (network == null ? "" : network.obstacles());
  }

  /** Stops reading the boards, which are about to be freed. */
  synchronized void retire() {
    retired = true;
  }
}
