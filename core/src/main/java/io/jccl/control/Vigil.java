package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;
import io.jccl.control.Standing.State;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Keeps watch while none of a rank's calls moves: shows the {@link Wait}, looks for a deadlock,
 * warns once, and at the time-out finds out whose fault it is. Only the driving thread uses this.
 */
public final class Vigil {
  private static final long SHOW_NANOS = 500_000_000;

  /** The rank's unfinished calls. */
  public interface Calls {
    Timeout shortestTimeout();

    List<Dependency> dependencies();

    /** The present wait of the calls that have this time-out. */
    Wait describe(long id, Timeout timeout);
  }

  private final Peers peers;
  private final Health health;
  private final Calls calls;
  private final WaitProbe probe;
  private final long turnNanos;

  private long waits;
  private @Nullable Timeout timeout;
  private @Nullable Wait wait;
  private @Nullable Deadlock deadlock;
  private @Nullable Census census;
  private boolean warned;

  public Vigil(Peers peers, Health health, Calls calls) {
    this.peers = peers;
    this.health = health;
    this.calls = calls;
    probe = health.newProbe();
    int doublings = Integer.SIZE - Integer.numberOfLeadingZeros(peers.rank() / Peers.FIRST_POLLERS);
    turnNanos = doublings * 2L * Census.ANSWER_NANOS;
  }

  /** Why there is no point in waiting any longer, if there is none. */
  public @Nullable JcclException keep(long stalledNanos) {
    Timeout limit = timeout != null ? timeout : calls.shortestTimeout();
    timeout = limit;
    if (stalledNanos < Math.min(SHOW_NANOS, limit.limit().toNanos() / 4)) {
      return null;
    }
    peers.board().showWaited(stalledNanos / 1_000_000);
    Wait shown = wait != null && isCurrent(wait) ? wait : begin(limit);
    JcclException proved = deadlock == null ? null : deadlock.poll();
    if (proved == null) {
      proved = probe.look(this::dependenciesOnHost, shown.attended(), stalledNanos);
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

  /** The GPU's watchdog probes the others. */
  private List<Dependency> dependenciesOnHost() {
    return calls.dependencies().stream().filter(each -> !each.call().onGpu()).toList();
  }

  /** Notes that something has moved, or that the rank has failed. */
  public void end() {
    if (timeout != null) {
      timeout = null;
    }
    if (wait != null) {
      probe.end();
      peers.board().showWait(null);
      wait = null;
      deadlock = null;
      census = null;
      warned = false;
    }
  }

  /** A thread may have begun, or ceased, to await the background work. */
  private boolean isCurrent(Wait shown) {
    return !shown.blocking().isEmpty() || shown.attended() == health.mayBeAwaited();
  }

  private Wait begin(Timeout limit) {
    Wait begun = calls.describe(++waits, limit);
    wait = begun;
    peers.board().showWait(begun);
    if (begun.blocking().stream().anyMatch(call -> call.kind().isTransfer())) {
      deadlock = new Deadlock(peers);
    }
    return begun;
  }

  /** Of the ranks that wait in one collective, the lowest warns. */
  private void warn(Wait shown, Timeout limit, boolean isOverdue) {
    if (census == null
        && (!health.lateness().mayWarnOf(shown.call(), limit)
            || peers.knowsLowerRankIn(shown.call()))) {
      warned = true;
      return;
    }
    Census taken = census();
    if (taken != null) {
      if (!hasLowerRankIn(shown.call(), taken)) {
        health.lateness().warn(shown.call(), limit, late(shown, taken), shown.awaited());
      }
      warned = true;
      census = isOverdue ? taken : null; // after a short time-out, one census does for both
    }
  }

  private boolean hasLowerRankIn(CallRecord call, Census taken) {
    return !call.kind().isTransfer()
        && IntStream.range(0, peers.rank())
            .mapToObj(taken::standing)
            .anyMatch(rank -> rank.state() == State.WAITING && call.equals(rank.call()));
  }

  private @Nullable JcclException timeOut(Wait shown, Timeout limit, long overdueNanos) {
    Census taken = census();
    if (taken == null) {
      return null;
    }
    List<Standing> late = late(shown, taken);
    // If all answer here, another rank may find one that it cannot reach, and gets the time to.
    // So does one that has just failed, whose notice says why and is still on its way.
    boolean defers =
        peers.network() != null
            && (late.isEmpty() || late.stream().anyMatch(rank -> rank.state() == State.FAILED));
    return defers && overdueNanos < 2 * Census.ANSWER_NANOS
        ? null
        : health.lateness().timedOut(shown.call(), limit, late, shown.awaited(), probe);
  }

  /** The census of all ranks, once it is complete. */
  private @Nullable Census census() {
    Census asked = census != null ? census : new Census(peers);
    census = asked;
    return asked.askAll() ? asked : null;
  }

  private List<Standing> late(Wait shown, Census taken) {
    return Laggards.behind(shown, taken, peers.size()).stream().map(taken::standing).toList();
  }
}
