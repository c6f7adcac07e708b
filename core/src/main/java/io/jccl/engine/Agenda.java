package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.call.Note;
import io.jccl.call.Operation;
import io.jccl.call.Operation.Progress;
import io.jccl.call.Signature;
import io.jccl.control.Diary;
import io.jccl.control.Health;
import io.jccl.engine.Batch.Entry;
import io.jccl.trace.Meter;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A rank's unfinished calls, in lanes: one for collectives on the host, one for those on the GPU,
 * and one for each peer and direction of transfers. Calls of a lane run in order, and lanes side by
 * side. Only the thread that is driving uses this.
 */
final class Agenda {
  private static final class Lane {
    @Nullable Entry first;
    @Nullable Entry last;

    /** Carries out the first call; null until that has started. */
    @Nullable Operation operation;
  }

  private static final int HOST = 0;
  private static final int GPU = 1;
  private static final int TRANSFERS = 2;

  private final Function<Call, Operation> operations;
  private final Health health;
  private final Diary diary;
  private final Meter meter;
  private final @Nullable Lane[] lanes; // made on first use
  private final Lane[] busy;
  private int busyCount;

  /** The number, modulo 2^32, of the last collective that is done. */
  private long completed;

  Agenda(int size, Function<Call, Operation> operations, Health health, Diary diary, Meter meter) {
    this.meter = meter;
    this.diary = diary;
    this.operations = operations;
    this.health = health;
    lanes = new Lane[TRANSFERS + 2 * size];

    busy = new Lane[lanes.length];
  }

  boolean isEmpty() {
    return busyCount == 0;
  }

  void add(Batch batch) {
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
      meter.end(!isEmpty());
      batch.end(null);
    }
  }

  /** Adds a batch of one call, which {@link #start} has handed to its operation. */
  void resume(Batch batch, Operation operation) {
    add(batch);
    laneOf(batch.call(0)).operation = operation;
  }

  /** Hands a call to its operation, which must be free. */
  Operation start(Call call) {
    Operation operation = operations.apply(call);
    operation.start(call);
    return operation;
  }

  void noteDone(Call call) {
    diary.tick(call);
    if (!call.kind.isTransfer()) {
      completed = Signature.number(call.signature);
    }
  }

  long completed() {
    return completed;
  }

  /** Ends a batch whose calls are all done. */
  void succeed(Batch batch) {
    health.conduct().succeeded(batch.refusalsBefore);
    meter.end(!isEmpty());
    batch.end(null);
  }

  /** Polls the first call of each lane once. Returns whether anything moved. */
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

  /** A call that cannot go on until {@code peer} acts, if there is one. */
  @Nullable Call awaiting(int peer) {
    for (int i = 0; i < busyCount; i++) {
      Lane lane = busy[i];
      if (lane.first != null && lane.operation != null && lane.operation.awaits(peer)) {
        return lane.first.call;
      }
    }
    return null;
  }

  /** A batch's unfinished calls. */
  List<Note> unfinished(Batch batch) {
    List<Note> calls = new ArrayList<>();
    for (int i = 0; i < busyCount; i++) {
      for (Entry entry = busy[i].first; entry != null; entry = entry.next) {
        if (entry.batch.equals(batch)) {
          calls.add(entry.call.note());
        }
      }
    }
    return calls;
  }

  /** One of the calls that are under way. */
  Call any() {
    return requireNonNull(busy[0].first).call;
  }

  /** Ends every call. */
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
      index = TRANSFERS + 2 * call.peer + (call.kind == Kind.SEND ? 0 : 1);
    }
    Lane lane = lanes[index];
    if (lane == null) {
      lane = new Lane();
      lanes[index] = lane;
    }
    return lane;
  }
}
