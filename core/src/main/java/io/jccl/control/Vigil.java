package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.call.Note;
import io.jccl.control.Standing.State;
import java.util.List;
import java.util.function.LongFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Keeps watch while none of a rank's calls moves: shows the {@link Wait}, looks for a deadlock,
 * warns once, and at the time-out finds out whose fault it is. Only the driving thread uses this.
 */
public final class Vigil {
  private static final long SHOW_NANOS = 500_000_000;

  /** So many ranks take a census at once. In a larger job the others give them time to. */
  static final int CENSUS_TAKERS = 32;

  private final Peers peers;
  private final Health health;
  private final LongFunction<Wait> describe;
  private final long timeoutNanos;
  private final long warningNanos;
  private final long turnNanos;

  private long waits;
  private @Nullable Wait wait;
  private @Nullable Deadlock deadlock;
  private @Nullable Census census;
  private boolean warned;

  /** {@code describe} gives the present wait, with the id that it is passed. */
  public Vigil(Peers peers, Health health, LongFunction<Wait> describe) {
    this.peers = peers;
    this.health = health;
    this.describe = describe;
    timeoutNanos = health.timeout().toNanos();
    warningNanos = Patience.warningAfter(health.timeout()).toNanos();
    int doublings = Integer.SIZE - Integer.numberOfLeadingZeros(peers.rank() / CENSUS_TAKERS);
    turnNanos = doublings * 2L * Census.ANSWER_NANOS;
  }

  /** Why there is no point in waiting any longer, if there is none. */
  public @Nullable JcclException keep(long stalledNanos) {
    if (stalledNanos < Math.min(SHOW_NANOS, warningNanos / 2)) {
      return null;
    }
    peers.board().showWaited(stalledNanos / 1_000_000);
    Wait shown = wait != null && isCurrent(wait) ? wait : begin();
    JcclException circle = deadlock == null ? null : deadlock.poll();
    if (circle != null) {
      return circle;
    }
    long overdueNanos = stalledNanos - timeoutNanos - turnNanos;
    if (!warned && stalledNanos > warningNanos + turnNanos) {
      warn(shown, overdueNanos > 0);
    }
    return warned && overdueNanos > 0 ? timeOut(shown, overdueNanos) : null;
  }

  /** Notes that something has moved, or that the rank has failed. */
  public void end() {
    if (wait != null) {
      peers.board().showWait(null);
      wait = null;
      deadlock = null;
      census = null;
      warned = false;
    }
  }

  /** A thread may have begun, or ceased, to await the background work. */
  private boolean isCurrent(Wait shown) {
    return !shown.blocking().isEmpty() || shown.attended() == health.isAwaited();
  }

  private Wait begin() {
    Wait begun = describe.apply(++waits);
    wait = begun;
    peers.board().showWait(begun);
    if (begun.blocking().stream().anyMatch(call -> call.kind().isTransfer())) {
      deadlock = new Deadlock(peers);
    }
    return begun;
  }

  /** Of the ranks that wait in one collective, the lowest warns. */
  private void warn(Wait shown, boolean isOverdue) {
    if (census == null && peers.knowsLowerRankIn(shown.call())) {
      warned = true;
      return;
    }
    Census taken = census();
    if (taken != null) {
      if (!hasLowerRankIn(shown.call(), taken)) {
        health.lateness().warn(shown.call(), late(shown, taken), shown.awaited());
      }
      warned = true;
      census = isOverdue ? taken : null; // after a short time-out, one census does for both
    }
  }

  private boolean hasLowerRankIn(Note call, Census taken) {
    return !call.kind().isTransfer()
        && IntStream.range(0, peers.rank())
            .mapToObj(taken::standing)
            .anyMatch(rank -> rank.state() == State.WAITING && call.equals(rank.call()));
  }

  private @Nullable JcclException timeOut(Wait shown, long overdueNanos) {
    Census taken = census();
    if (taken == null) {
      return null;
    }
    List<Standing> late = late(shown, taken);
    // If all answer here, another rank may find one that it cannot reach, and gets the time to.
    boolean defers = late.isEmpty() && peers.network() != null;
    return defers && overdueNanos < 2 * Census.ANSWER_NANOS
        ? null
        : health.lateness().timedOut(shown.call(), late, shown.awaited());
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
