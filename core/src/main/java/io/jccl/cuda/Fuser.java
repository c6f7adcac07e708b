package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Signature;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Lets ranks that all share one GPU meet on the host. A call that is on no exposed stream waits
 * here, and the last rank to make it launches one kernel for all. That saves all launches but one,
 * which are what a small call costs, and no kernel waits.
 *
 * <p>Once any rank has launched a call <i>apart</i>, all must, for that call and those before it.
 *
 * <p>Ranks add to their backlogs without a lock and look for work afterwards. Whoever takes from
 * them holds this object's lock, and removes a request only after its launch. A launch into a full
 * queue blocks, and emptying the queue may take a peer's launch, which needs the lock. So calls
 * that go apart are <i>held back</i> while their lane has no {@linkplain Lane#hasRoom room}. A
 * fused launch may block, since all that it waits for has been launched.
 */
final class Fuser {
  private final Lane[] lanes;
  private final Backlog[] backlogs;
  private final Request[] firsts; // guarded by this
  private final AtomicLong apartThrough;
  private volatile boolean holdsBack;

  /** For these lanes, which the caller fills in before the first call. */
  Fuser(Lane[] lanes, boolean shareOneGpu) {
    this.lanes = lanes;
    backlogs = new Backlog[lanes.length];
    Arrays.setAll(backlogs, _ -> new Backlog());
    firsts = new Request[lanes.length];
    apartThrough = new AtomicLong(shareOneGpu ? 0 : Long.MAX_VALUE);
  }

  int ranks() {
    return lanes.length;
  }

  /** Takes a call over, unless the rank must launch it apart and can do so now. */
  boolean offer(Lane lane, Call call, long ticket) {
    Backlog backlog = backlogs[lane.rank];
    if (ticket <= apartThrough.get() && backlog.first() == null && lane.hasRoom()) {
      return false;
    }
    backlog.blank().set(call, ticket, lanes.length);
    boolean isFirst = backlog.add();
    if (ticket <= apartThrough.get()) {
      launchApart();
    } else if (isFirst && waitingRanks() == lanes.length) {
      launchFused();
    }
    return true;
  }

  /** Has all ranks launch their calls up to this ticket apart: now, if they have made them. */
  void separateThrough(long ticket) {
    if (ticket > apartThrough.get()) {
      apartThrough.accumulateAndGet(ticket, Math::max);
    }
    if (waitingRanks() > 0) {
      launchApart();
    }
  }

  /** Launches what was held back and now has room. Whoever waits for a call keeps calling this. */
  void catchUp() {
    if (holdsBack) {
      try {
        launchApart();
      } catch (JcclException e) {
        failAll(e);
      }
    }
  }

  private int waitingRanks() {
    int waiting = 0;
    for (Backlog backlog : backlogs) {
      waiting += backlog.first() == null ? 0 : 1;
    }
    return waiting;
  }

  private synchronized void launchFused() {
    while (allAreHere() && allAgree()) {
      lanes[0].launchFused(firsts, lanes);
      for (Backlog backlog : backlogs) {
        backlog.removeFirst();
      }
    }
  }

  /** Goes call by call, so that a rank's later kernels fill no queue before its peers' earlier. */
  private synchronized void launchApart() {
    boolean launched;
    boolean held;
    do {
      launched = false;
      held = false;
      for (Lane lane : lanes) {
        Request first = firstOf(lane);
        if (first == null || first.ticket > apartThrough.get()) {
          continue;
        }
        if (lane.hasRoom()) {
          lane.launch(first, null);
          backlogs[lane.rank].removeFirst();
          launched = true;
        } else {
          held = true;
        }
      }
    } while (launched);
    holdsBack = held;
    launchFused(); // what was behind those calls may be complete
  }

  /** Nothing is launched for a rank that has failed: its caller may have its buffers back. */
  private @Nullable Request firstOf(Lane lane) {
    return lane.health.failure() == null ? backlogs[lane.rank].first() : null;
  }

  private boolean allAreHere() {
    for (Lane lane : lanes) {
      Request first = firstOf(lane);
      if (first == null) {
        return false;
      }
      firsts[lane.rank] = first;
    }
    // Read last: a rank that launched a call apart had raised it before it added its next one.
    long apart = apartThrough.get();
    for (Request first : firsts) {
      if (first.ticket <= apart) {
        return false;
      }
    }
    return true;
  }

  private boolean allAgree() {
    Request first = firsts[0];
    for (int rank = 1; rank < lanes.length; rank++) {
      Request other = firsts[rank];
      if (other.signature != first.signature || other.count != first.count) {
        failAll(
            Signature.mismatch(
                0, first.signature, first.count, rank, other.signature, other.count));
        return false;
      }
    }
    return true;
  }

  private void failAll(JcclException cause) {
    for (Lane lane : lanes) {
      lane.health.fail(cause);
    }
  }

  /**
   * The call in which a rank waits here, if it does. It takes no lock, so it may mix up two calls,
   * but not those of a rank that goes on waiting.
   */
  @Nullable Stall stall(Lane lane) {
    Request first = backlogs[lane.rank].first();
    return first == null ? null : new Stall(first.ticket, first.signature, first.count);
  }

  /** Forgets the waiting calls of a rank that has failed, after any launch that is under way. */
  synchronized void drop(Lane lane) {
    while (backlogs[lane.rank].first() != null) {
      backlogs[lane.rank].removeFirst();
    }
  }
}
