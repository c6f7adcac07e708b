package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.call.Operation;
import io.jccl.call.Operation.PollResult;
import io.jccl.call.Timeout;
import io.jccl.engine.CallBatch.BatchEntry;
import io.jccl.health.WaitDependency;
import io.jccl.peers.state.CallHistory;
import io.jccl.trace.CounterRecorder;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Holds a rank's unfinished calls in queues: one for host collectives, one for GPU collectives, and
 * one for each peer and direction of transfers. The calls of one queue run in order, and the queues
 * run concurrently. Only the thread that runs the progress engine uses this class.
 */
final class PendingCalls {
  private static final class CallQueue {
    @Nullable BatchEntry first;
    @Nullable BatchEntry last;

    /** The operation that executes the first call; null until that call has started. */
    @Nullable Operation operation;

    /**
     * Returns the shortest time-out in the queue, because a call also waits while those ahead of it
     * do.
     */
    Timeout timeout() {
      Timeout shortest = Timeout.UNLIMITED;
      for (BatchEntry entry = first; entry != null; entry = entry.next) {
        shortest = entry.call.timeout.compareTo(shortest) < 0 ? entry.call.timeout : shortest;
      }
      return shortest;
    }
  }

  private static final int HOST = 0;
  private static final int GPU = 1;
  private static final int TRANSFERS = 2;

  private final Function<Call, Operation> operations;
  private final CallHistory history;
  private final CounterRecorder counters;
  private final @Nullable CallQueue[] queues; // each is created on first use
  private final CallQueue[] active;
  private int activeCount;

  /** The sequence number, modulo 2^32, of the last completed collective. */
  private long completed;

  PendingCalls(
      int size,
      Function<Call, Operation> operations,
      CallHistory history,
      CounterRecorder counters) {
    this.counters = counters;
    this.history = history;
    this.operations = operations;
    queues = new CallQueue[TRANSFERS + 2 * size];

    active = new CallQueue[queues.length];
  }

  boolean isEmpty() {
    return activeCount == 0;
  }

  void add(CallBatch batch) {
    batch.unfinished = batch.size();
    for (int i = 0; i < batch.size(); i++) {
      BatchEntry entry = batch.entry(i);
      CallQueue queue = queueOf(entry.call);
      entry.next = null;
      if (queue.last == null) {
        queue.first = entry;
        active[activeCount++] = queue;
      } else {
        queue.last.next = entry;
      }
      queue.last = entry;
    }
    if (batch.size() == 0) {
      counters.end(!isEmpty());
      batch.end(null);
    }
  }

  /** Adds a batch of one call, which {@link #start} has already started. */
  void resume(CallBatch batch, Operation operation) {
    add(batch);
    queueOf(batch.call(0)).operation = operation;
  }

  /** Starts a call on its operation, which must be idle. */
  Operation start(Call call) {
    Operation operation = operations.apply(call);
    operation.start(call);
    return operation;
  }

  void markDone(Call call) {
    history.recordCompletion(call);
    if (!call.kind.isTransfer()) {
      completed = CallSignature.number(call.signature);
    }
  }

  long completed() {
    return completed;
  }

  /** Ends a batch whose calls are all done. */
  void succeed(CallBatch batch) {
    counters.end(!isEmpty());
    batch.end(null);
  }

  /** Polls the first call of each queue once. Returns whether any call made progress. */
  boolean poll() {
    boolean moved = false;
    for (int i = activeCount - 1; i >= 0; i--) {
      CallQueue queue = active[i];
      BatchEntry entry = requireNonNull(queue.first);
      Operation operation = queue.operation;
      if (operation == null) {
        operation = start(entry.call);
        queue.operation = operation;
      }
      PollResult progress = operation.poll();
      moved |= progress != PollResult.IDLE;
      if (progress == PollResult.DONE) {
        finish(i, entry);
      }
    }
    return moved;
  }

  /** Returns a call that cannot progress until {@code peer} acts, or null if there is none. */
  @Nullable Call awaiting(int peer) {
    for (int i = 0; i < activeCount; i++) {
      CallQueue queue = active[i];
      if (queue.first != null && queue.operation != null && queue.operation.awaits(peer)) {
        return queue.first.call;
      }
    }
    return null;
  }

  /** Returns the unfinished calls of a batch. */
  List<CallRecord> unfinished(CallBatch batch) {
    List<CallRecord> calls = new ArrayList<>();
    for (int i = 0; i < activeCount; i++) {
      for (BatchEntry entry = active[i].first; entry != null; entry = entry.next) {
        if (entry.batch.equals(batch)) {
          calls.add(entry.call.callRecord());
        }
      }
    }
    return calls;
  }

  /** Returns the peers that the first call of each queue waits for, sorted by peer. */
  List<WaitDependency> dependencies() {
    List<WaitDependency> all = new ArrayList<>();
    for (int i = 0; i < activeCount; i++) {
      Operation operation = active[i].operation;
      Call call = requireNonNull(active[i].first).call;
      Timeout timeout = active[i].timeout();
      IntStream peers =
          call.kind.isTransfer()
              ? IntStream.of(call.peer)
              : IntStream.range(0, (queues.length - TRANSFERS) / 2);
      peers
          .filter(peer -> operation != null && operation.awaits(peer))
          .forEach(peer -> all.add(new WaitDependency(call.callRecord(), peer, timeout)));
    }
    all.sort(Comparator.comparingInt(WaitDependency::peer));
    return all;
  }

  Timeout shortestTimeout() {
    return mostUrgent().timeout();
  }

  /** Returns the first call of the queue that has the shortest time-out. */
  Call mostUrgentCall() {
    return requireNonNull(mostUrgent().first).call;
  }

  private CallQueue mostUrgent() {
    CallQueue urgent = active[0];
    for (int i = 1; i < activeCount; i++) {
      urgent = active[i].timeout().compareTo(urgent.timeout()) < 0 ? active[i] : urgent;
    }
    return urgent;
  }

  /** Ends every call with the given failure. */
  void fail(JcclException failure) {
    while (activeCount > 0) {
      CallQueue queue = active[--activeCount];
      for (BatchEntry entry = queue.first; entry != null; entry = entry.next) {
        entry.batch.end(failure);
      }
      queue.first = null;
      queue.last = null;
      queue.operation = null;
    }
  }

  private void finish(int activeIndex, BatchEntry entry) {
    markDone(entry.call);
    entry.call.span.end(false);
    CallQueue queue = active[activeIndex];
    queue.operation = null;
    queue.first = entry.next;
    if (queue.first == null) {
      queue.last = null;
      active[activeIndex] = active[--activeCount];
    }
    if (--entry.batch.unfinished == 0) {
      succeed(entry.batch);
    }
  }

  private CallQueue queueOf(Call call) {
    int index = call.onGpu ? GPU : HOST;
    if (call.kind.isTransfer()) {
      index = TRANSFERS + 2 * call.peer + (call.kind == CallKind.SEND ? 0 : 1);
    }
    CallQueue queue = queues[index];
    if (queue == null) {
      queue = new CallQueue();
      queues[index] = queue;
    }
    return queue;
  }
}
