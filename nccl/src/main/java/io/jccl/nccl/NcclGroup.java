package io.jccl.nccl;

import static io.jccl.nccl.ResultCodes.IN_PROGRESS;
import static io.jccl.nccl.ResultCodes.SUCCESS;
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
 * Collects and launches one thread's pending calls, on any communicators. A call outside {@code
 * ncclGroupStart} is a group of one. Once warm, a group allocates nothing.
 */
final class NcclGroup {
  private static final ThreadLocal<NcclGroup> OF_THREADS = ThreadLocal.withInitial(NcclGroup::new);

  /** The entries from {@link #used} on are unused, and kept for reuse. */
  private final List<CommGroupCalls> commCallses = new ArrayList<>();

  private final List<AsyncCommTask> tasks = new ArrayList<>();
  private final List<NcclComm> aborting = new ArrayList<>();
  private int used;

  /**
   * The first failure of a launch. The remaining calls still run, since other ranks may be waiting
   * for them.
   */
  private @Nullable Throwable failure;

  static NcclGroup ofThisThread() {
    return OF_THREADS.get();
  }

  void add(AsyncCommTask task) {
    tasks.add(task);
  }

  /** Aborts a communicator now, and frees it when the group ends, even if the group fails. */
  void abort(NcclComm comm) {
    comm.beginAbort();
    aborting.add(comm);
  }

  /** Checks a call and records it. As in NCCL, {@code count} is the length of one rank's part. */
  void add(
      NcclComm comm,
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
    AbstractBuffer input =
        kind.usesSendBuffer(isRoot) ? comm.cache.of(send, "sendbuff", type, sent) : null;
    AbstractBuffer output =
        kind.usesRecvBuffer(isRoot) ? comm.cache.of(recv, "recvbuff", type, received) : null;
    boolean onGpu = (input != null && input.isOnGpu()) || (output != null && output.isOnGpu());
    CommGroupCalls commCalls = commCalls(comm, engine, onGpu, stream);
    long empty = kind.isTransfer() ? 0 : comm.emptyCalls.takeBefore(kind, type, op, peer);
    if (empty > 0) {
      Buffer none = requireNonNull(input != null ? input : output).slice(0, 0);
      commCalls.add(kind, none, none, op, peer);
      addComparison(commCalls, empty - 1, none);
    }
    if (kind == CallKind.ALL_TO_ALL && input != null && send == recv) {
      exchangeInPlace(commCalls, input, count, engine);
    } else {
      commCalls.add(kind, input, output, op, peer);
    }
  }

  /**
   * Encodes a number as one empty call per binary digit, so that ranks with different numbers get a
   * mismatch.
   */
  private static void addComparison(CommGroupCalls commCalls, long number, Buffer none) {
    for (long rest = number; rest > 0; rest /= 2) {
      commCalls.add(
          rest % 2 == 0 ? CallKind.ALL_GATHER : CallKind.ALL_TO_ALL, none, none, ReduceOp.SUM, 0);
    }
  }

  /**
   * Adds an in-place all-to-all as sends and receives, as NCCL does. Its result is undefined, but
   * nccl-tests times it.
   */
  private static void exchangeInPlace(
      CommGroupCalls commCalls, Buffer data, long count, Communicator engine) {
    for (int peer = 0; peer < engine.size(); peer++) {
      if (peer != engine.rank()) {
        Buffer part = data.slice(peer * count, count);
        commCalls.add(CallKind.SEND, part, null, ReduceOp.SUM, peer);
        commCalls.add(CallKind.RECV, null, part, ReduceOp.SUM, peer);
      }
    }
  }

  private CommGroupCalls commCalls(
      NcclComm comm, Communicator engine, boolean onGpu, long streamHandle) {
    var stream = comm.cache.stream(streamHandle);
    int at = used - 1;
    while (at >= 0 && !commCallses.get(at).isFor(comm, onGpu)) {
      at--;
    }
    if (at < 0) {
      if (used == commCallses.size()) {
        commCallses.add(new CommGroupCalls());
      }
      at = used++;
      commCallses.get(at).begin(comm, engine, onGpu);
    }
    CommGroupCalls commCalls = commCallses.get(at);
    if (stream != null) {
      commCalls.use(stream);
    }
    return commCalls;
  }

  /**
   * Starts all calls and tasks, and waits for the host calls and tasks of blocking communicators.
   */
  int launch() {
    try {
      for (int i = 0; i < used; i++) {
        commCallses.get(i).prepare();
      }
    } catch (RuntimeException e) {
      discard();
      throw e;
    }
    try {
      boolean inProgress = moveData();
      inProgress |= runTasks();
      return failure != null ? ResultCodes.report(failure) : inProgress ? IN_PROGRESS : SUCCESS;
    } finally {
      clear();
    }
  }

  /**
   * Runs the calls, and returns whether any is left in progress. The calls of different
   * communicators may wait for each other, so only the last blocking set runs on this thread, and
   * all others are first started in the background.
   */
  private boolean moveData() {
    CommGroupCalls last = null;
    boolean inProgress = false;
    for (int i = 0; i < used; i++) {
      last = commCallses.get(i).blocks() ? commCallses.get(i) : last;
    }
    for (int i = 0; i < used; i++) {
      try {
        inProgress |= !commCallses.get(i).equals(last) && commCallses.get(i).start();
      } catch (RuntimeException e) {
        note(e);
      }
    }
    for (int i = used - 1; last != null && i >= 0; i--) {
      try {
        commCallses.get(i).finish(commCallses.get(i).equals(last));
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
    tasks.forEach(AsyncCommTask::start);
    tasks.stream().filter(AsyncCommTask::isAwaited).forEach(task -> note(task.await()));
    return !tasks.stream().allMatch(AsyncCommTask::isAwaited);
  }

  private void note(@Nullable Throwable thrown) {
    failure = failure == null ? thrown : failure;
  }

  void discard() {
    RuntimeException reason = Errors.usage("its group was discarded, after an error in one call");
    for (int i = 0; i < used; i++) {
      commCallses.get(i).refuse(reason);
    }
    tasks.forEach(task -> task.refuse(reason));
    clear();
  }

  private void clear() {
    while (used > 0) {
      commCallses.get(--used).clear();
    }
    tasks.clear();
    failure = null;
    while (!aborting.isEmpty()) {
      aborting.removeLast().finishAbort();
    }
  }
}
