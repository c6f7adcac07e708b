package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.call.Timeout;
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
 * that go apart are <i>held back</i> while their rank has no {@linkplain CollectiveQueue#hasRoom
 * room}. A fused launch may block, since all that it waits for has been launched.
 */
final class FusedLauncher {
  private final CollectiveQueue[] queues;
  private final PendingCallQueue[] pendings;
  private final KernelCallArgs[] firsts; // guarded by this
  private final AtomicLong apartThrough;
  private volatile boolean holdsBack;

  /** For these queues, which the caller fills in before the first call. */
  FusedLauncher(CollectiveQueue[] queues, boolean fuses) {
    this.queues = queues;
    pendings = new PendingCallQueue[queues.length];
    Arrays.setAll(pendings, _ -> new PendingCallQueue());
    firsts = new KernelCallArgs[queues.length];
    apartThrough = new AtomicLong(fuses ? 0 : Long.MAX_VALUE);
  }

  /** Whether it takes a call over. If not, the rank must launch it apart, and can do so now. */
  boolean wants(CollectiveQueue queue, long ticket) {
    return ticket > apartThrough.get() || pendings[queue.place].first() != null || !queue.hasRoom();
  }

  void take(CollectiveQueue queue, Call call, long ticket) {
    PendingCallQueue pending = pendings[queue.place];
    pending.blank().set(call, ticket, queues.length);
    boolean isFirst = pending.add();
    if (ticket <= apartThrough.get()) {
      launchApart();
    } else if (isFirst && waitingRanks() == queues.length) {
      launchFused();
    }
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
    for (PendingCallQueue pending : pendings) {
      waiting += pending.first() == null ? 0 : 1;
    }
    return waiting;
  }

  private synchronized void launchFused() {
    while (allAreHere() && allAgree()) {
      queues[0].launchFused(firsts, queues);
      for (PendingCallQueue pending : pendings) {
        pending.removeFirst();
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
      for (CollectiveQueue queue : queues) {
        KernelCallArgs first = firstOf(queue);
        if (first == null || first.ticket > apartThrough.get()) {
          continue;
        }
        if (queue.hasRoom()) {
          queue.launchNow(first);
          pendings[queue.place].removeFirst();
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
  private @Nullable KernelCallArgs firstOf(CollectiveQueue queue) {
    return queue.health.failure() == null ? pendings[queue.place].first() : null;
  }

  private boolean allAreHere() {
    for (CollectiveQueue queue : queues) {
      KernelCallArgs first = firstOf(queue);
      if (first == null) {
        return false;
      }
      firsts[queue.place] = first;
    }
    // Read last: a rank that launched a call apart had raised it before it added its next one.
    long apart = apartThrough.get();
    for (KernelCallArgs first : firsts) {
      if (first.ticket <= apart) {
        return false;
      }
    }
    return true;
  }

  private boolean allAgree() {
    KernelCallArgs first = firsts[0];
    for (int rank = 1; rank < queues.length; rank++) {
      KernelCallArgs other = firsts[rank];
      if (other.signature != first.signature || other.count != first.count) {
        failAll(
            CallSignature.mismatch(
                0, first.signature, first.count, rank, other.signature, other.count));
        return false;
      }
    }
    return true;
  }

  private void failAll(JcclException cause) {
    for (CollectiveQueue queue : queues) {
      queue.health.fail(cause);
    }
  }

  /**
   * The call in which a rank waits here, if it does. It takes no lock, so it may mix up two calls,
   * but not those of a rank that goes on waiting.
   */
  @Nullable GpuStall stall(CollectiveQueue queue) {
    KernelCallArgs first = pendings[queue.place].first();
    return first == null
        ? null
        : new GpuStall(
            new CallRecord(first.signature, first.count, false),
            Timeout.ofNanos(first.timeoutNanos),
            first.ticket);
  }

  /** Forgets the waiting calls of a rank that has failed, after any launch that is under way. */
  synchronized void drop(CollectiveQueue queue) {
    while (pendings[queue.place].first() != null) {
      pendings[queue.place].removeFirst();
    }
  }
}
