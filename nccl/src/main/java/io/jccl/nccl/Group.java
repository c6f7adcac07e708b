package io.jccl.nccl;

import static io.jccl.nccl.Results.IN_PROGRESS;
import static io.jccl.nccl.Results.SUCCESS;
import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.memory.AbstractBuffer;
import io.jccl.os.Errors;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The calls that one thread has made and not yet launched, for any communicators. A call outside
 * {@code ncclGroupStart} is a group of one. Once warm, this allocates nothing.
 */
final class Group {
  private static final ThreadLocal<Group> OF_THREADS = ThreadLocal.withInitial(Group::new);

  /** Those from {@link #used} on are spare. */
  private final List<Bundle> bundles = new ArrayList<>();

  private final List<Task> tasks = new ArrayList<>();
  private final List<Comm> aborting = new ArrayList<>();
  private int used;

  /** The first failure of a launch. The rest goes on, since other ranks may be waiting for it. */
  private @Nullable Throwable failure;

  static Group ofThisThread() {
    return OF_THREADS.get();
  }

  void add(Task task) {
    tasks.add(task);
  }

  /** Aborts a communicator now, and frees it when the group ends, even if that fails. */
  void abort(Comm comm) {
    comm.beginAbort();
    aborting.add(comm);
  }

  /** Checks a call and records it. {@code count} is that of one rank's part, as in NCCL. */
  void add(
      Comm comm,
      CallKind kind,
      long send,
      long recv,
      long count,
      DataType type,
      int opCode,
      int peer,
      long stream) {
    Communicator engine = comm.open();
    int size = engine.size();
    if (peer < 0 || peer >= size) {
      throw new IllegalArgumentException(
          "%s: %s is %d; expected a rank from 0 to %d"
              .formatted(kind, kind.isTransfer() ? "peer" : "root", peer, size - 1));
    }
    ReduceOp op = comm.ops.find(opCode, type);
    if (AbstractBuffer.bytesOf(type, count) == 0 && !kind.isTransfer()) {
      comm.emptyCalls.drop(kind, type, op, peer);
      return;
    }
    boolean isRoot = peer == engine.rank();
    boolean scatters = kind == CallKind.REDUCE_SCATTER || kind == CallKind.SCATTER;
    boolean gathers = kind == CallKind.ALL_GATHER || kind == CallKind.GATHER;
    long whole = Math.multiplyExact(count, size);
    long sent = scatters || kind == CallKind.ALL_TO_ALL ? whole : count;
    long received = gathers || kind == CallKind.ALL_TO_ALL ? whole : count;
    AbstractBuffer input = kind.reads(isRoot) ? comm.views.of(send, "sendbuff", type, sent) : null;
    AbstractBuffer output =
        kind.writes(isRoot) ? comm.views.of(recv, "recvbuff", type, received) : null;
    boolean onGpu = (input != null && input.isOnGpu()) || (output != null && output.isOnGpu());
    Bundle bundle = bundle(comm, engine, onGpu, stream);
    long empty = kind.isTransfer() ? 0 : comm.emptyCalls.takeBefore(kind, type, op, peer);
    if (empty > 0) {
      Buffer none = requireNonNull(input != null ? input : output).slice(0, 0);
      bundle.add(kind, none, none, op, peer);
      addComparison(bundle, empty - 1, none);
    }
    if (kind == CallKind.ALL_TO_ALL && input != null && send == recv) {
      exchangeInPlace(bundle, input, count, engine);
    } else {
      bundle.add(kind, input, output, op, peer);
    }
  }

  /** Adds an empty call for each binary digit, so that ranks with different numbers mismatch. */
  private static void addComparison(Bundle bundle, long number, Buffer none) {
    for (long rest = number; rest > 0; rest /= 2) {
      bundle.add(
          rest % 2 == 0 ? CallKind.ALL_GATHER : CallKind.ALL_TO_ALL, none, none, ReduceOp.SUM, 0);
    }
  }

  /** NCCL runs this as sends and receives, with no defined result, and nccl-tests times it. */
  private static void exchangeInPlace(Bundle bundle, Buffer data, long count, Communicator engine) {
    for (int peer = 0; peer < engine.size(); peer++) {
      if (peer != engine.rank()) {
        Buffer part = data.slice(peer * count, count);
        bundle.add(CallKind.SEND, part, null, ReduceOp.SUM, peer);
        bundle.add(CallKind.RECV, null, part, ReduceOp.SUM, peer);
      }
    }
  }

  private Bundle bundle(Comm comm, Communicator engine, boolean onGpu, long streamHandle) {
    var stream = comm.views.stream(streamHandle);
    int at = used - 1;
    while (at >= 0 && !bundles.get(at).isFor(comm, onGpu)) {
      at--;
    }
    if (at < 0) {
      if (used == bundles.size()) {
        bundles.add(new Bundle());
      }
      at = used++;
      bundles.get(at).begin(comm, engine, onGpu);
    }
    Bundle bundle = bundles.get(at);
    if (stream != null) {
      bundle.use(stream);
    }
    return bundle;
  }

  /** Starts everything, and waits for what the program must not be left to wait for. */
  int launch() {
    try {
      for (int i = 0; i < used; i++) {
        bundles.get(i).prepare();
      }
    } catch (RuntimeException e) {
      discard();
      throw e;
    }
    try {
      boolean inProgress = moveData();
      inProgress |= runTasks();
      return failure != null ? Results.report(failure) : inProgress ? IN_PROGRESS : SUCCESS;
    } finally {
      clear();
    }
  }

  /**
   * The bundles may be waiting for each other, so all but one go to the background. The last that
   * blocks runs on this thread. Returns whether any is left in progress.
   */
  private boolean moveData() {
    Bundle last = null;
    boolean inProgress = false;
    for (int i = 0; i < used; i++) {
      last = bundles.get(i).blocks() ? bundles.get(i) : last;
    }
    for (int i = 0; i < used; i++) {
      try {
        inProgress |= !bundles.get(i).equals(last) && bundles.get(i).start();
      } catch (RuntimeException e) {
        note(e);
      }
    }
    for (int i = used - 1; last != null && i >= 0; i--) {
      try {
        bundles.get(i).finish(bundles.get(i).equals(last));
      } catch (RuntimeException e) {
        note(e);
      }
    }
    return inProgress;
  }

  private boolean runTasks() {
    if (tasks.isEmpty()) {
      return false;
    }
    tasks.forEach(Task::start);
    tasks.stream().filter(Task::isAwaited).forEach(task -> note(task.await()));
    return !tasks.stream().allMatch(Task::isAwaited);
  }

  private void note(@Nullable Throwable thrown) {
    failure = failure == null ? thrown : failure;
  }

  void discard() {
    RuntimeException reason = Errors.usage("its group was discarded, after an error in one call");
    for (int i = 0; i < used; i++) {
      bundles.get(i).refuse(reason);
    }
    tasks.forEach(task -> task.refuse(reason));
    clear();
  }

  private void clear() {
    while (used > 0) {
      bundles.get(--used).clear();
    }
    tasks.clear();
    failure = null;
    while (!aborting.isEmpty()) {
      aborting.removeLast().finishAbort();
    }
  }
}
