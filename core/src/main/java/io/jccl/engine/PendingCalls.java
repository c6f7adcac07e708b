package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.call.Operation;
import io.jccl.call.Operation.Progress;
import io.jccl.call.Timeout;
import io.jccl.engine.CallBatch.Entry;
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
  private static final class Lane {
    @Nullable Entry first;
    @Nullable Entry last;

    /** The operation that executes the first call; null until that call has started. */
    @Nullable Operation operation;

    /**
     * Returns the shortest time-out in the queue, because a call also waits while those ahead of it
     * do.
     */
    Timeout timeout() {
      Timeout shortest = Timeout.IDLE;
      for (Entry entry = first; entry != null; entry = entry.next) {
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
  private final @Nullable Lane[] lanes; // each is created on first use
  private final Lane[] busy;
  private int busyCount;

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
    lanes = new Lane[TRANSFERS + 2 * size];

    busy = new Lane[lanes.length];
  }

  boolean isEmpty() {
    return busyCount == 0;
  }

  void add(CallBatch batch) {
    batch.unfinished = batch.size();
    for (int i = 0; i < batch.size(); i++) {
      Entry entry = batch.entry(i);
      Lane lane = laneOf(entry.call);
      entry.next = null;
      if (lane.last == null) {
        lane.first = entry;
        busy[busyCount++] = lane;
      } else {
        lane.last.next = entry;
      }
      lane.last = entry;
    }
    if (batch.size() == 0) {
      counters.end(!isEmpty());
      batch.end(null);
    }
  }

  /** Adds a batch of one call, which {@link #start} has already started. */
  void resume(CallBatch batch, Operation operation) {
    add(batch);
    laneOf(batch.call(0)).operation = operation;
  }

  /** Starts a call on its operation, which must be idle. */
  Operation start(Call call) {
    Operation operation = operations.apply(call);
    operation.start(call);
    return operation;
  }

  void noteDone(Call call) {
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
    for (int i = busyCount - 1; i >= 0; i--) {
      Lane lane = busy[i];
      Entry entry = requireNonNull(lane.first);
      Operation operation = lane.operation;
      if (operation == null) {
        operation = start(entry.call);
        lane.operation = operation;
      }
      Progress progress = operation.poll();
      moved |= progress != Progress.IDLE;
      if (progress == Progress.DONE) {
        finish(i, entry);
      }
    }
    return moved;
  }

  /** Returns a call that cannot progress until {@code peer} acts, or null if there is none. */
  @Nullable Call awaiting(int peer) {
    for (int i = 0; i < busyCount; i++) {
      Lane lane = busy[i];
      if (lane.first != null && lane.operation != null && lane.operation.awaits(peer)) {
        return lane.first.call;
      }
    }
    return null;
  }

  /** Returns the unfinished calls of a batch. */
  List<CallRecord> unfinished(CallBatch batch) {
    List<CallRecord> calls = new ArrayList<>();
    for (int i = 0; i < busyCount; i++) {
      for (Entry entry = busy[i].first; entry != null; entry = entry.next) {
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
    for (int i = 0; i < busyCount; i++) {
      Operation operation = busy[i].operation;
      Call call = requireNonNull(busy[i].first).call;
      Timeout timeout = busy[i].timeout();
      IntStream peers =
          call.kind.isTransfer()
              ? IntStream.of(call.peer)
              : IntStream.range(0, (lanes.length - TRANSFERS) / 2);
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

  private Lane mostUrgent() {
    Lane urgent = busy[0];
    for (int i = 1; i < busyCount; i++) {
      urgent = busy[i].timeout().compareTo(urgent.timeout()) < 0 ? busy[i] : urgent;
    }
    return urgent;
  }

  /** Ends every call with the given failure. */
  void fail(JcclException failure) {
    while (busyCount > 0) {
      Lane lane = busy[--busyCount];
      for (Entry entry = lane.first; entry != null; entry = entry.next) {
        entry.batch.end(failure);
      }
      lane.first = null;
      lane.last = null;
      lane.operation = null;
    }
  }

  private void finish(int busyIndex, Entry entry) {
    noteDone(entry.call);
    entry.call.span.end(false);
    Lane lane = busy[busyIndex];
    lane.operation = null;
    lane.first = entry.next;
    if (lane.first == null) {
      lane.last = null;
      busy[busyIndex] = busy[--busyCount];
    }
    if (--entry.batch.unfinished == 0) {
      succeed(entry.batch);
    }
  }

  private Lane laneOf(Call call) {
    int index = call.onGpu ? GPU : HOST;
    if (call.kind.isTransfer()) {
      index = TRANSFERS + 2 * call.peer + (call.kind == CallKind.SEND ? 0 : 1);
    }
    Lane lane = lanes[index];
    if (lane == null) {
      lane = new Lane();
      lanes[index] = lane;
    }
    return lane;
  }
}
