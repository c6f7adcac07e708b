package io.jccl.nccl;

import static io.jccl.nccl.ResultCodes.IN_PROGRESS;
import static io.jccl.nccl.ResultCodes.SUCCESS;
import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaStream;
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
  private static final ThreadLocal<NcclGroup> PER_THREAD = ThreadLocal.withInitial(NcclGroup::new);

  /** The entries from {@link #usedCount} on are unused, and kept for reuse. */
  private final List<CommGroupCalls> callsByComm = new ArrayList<>();

  private final List<AsyncCommTask> tasks = new ArrayList<>();
  private final List<NcclComm> aborting = new ArrayList<>();
  private int usedCount;

  // A GPU collective outside a group is kept here instead, which shortens its way to the launch.
  private final RecordedCall single = new RecordedCall();
  private @Nullable Communicator singleCommunicator;
  private @Nullable CudaStream singleStream;

  /**
   * The first failure of a launch. The remaining calls still run, since other ranks may be waiting
   * for them.
   */
  private @Nullable Throwable failure;

  static NcclGroup ofThisThread() {
    return PER_THREAD.get();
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
      boolean grouped,
      NcclComm comm,
      CallKind kind,
      long send,
      long recv,
      long count,
      DataType type,
      int opCode,
      int peer,
      long streamHandle) {
    Communicator communicator = comm.requireActive();
    int size = communicator.size();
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
    boolean isRoot = peer == communicator.rank();
    boolean scatters = kind == CallKind.REDUCE_SCATTER || kind == CallKind.SCATTER;
    boolean gathers = kind == CallKind.ALL_GATHER || kind == CallKind.GATHER;
    long totalCount = Math.multiplyExact(count, size);
    long sendCount = scatters || kind == CallKind.ALL_TO_ALL ? totalCount : count;
    long recvCount = gathers || kind == CallKind.ALL_TO_ALL ? totalCount : count;
    AbstractBuffer input =
        kind.usesSendBuffer(isRoot) ? comm.cache.buffer(send, "sendbuff", type, sendCount) : null;
    AbstractBuffer output =
        kind.usesRecvBuffer(isRoot) ? comm.cache.buffer(recv, "recvbuff", type, recvCount) : null;
    boolean onGpu = (input != null && input.isOnGpu()) || (output != null && output.isOnGpu());
    CudaStream stream = comm.cache.stream(streamHandle);
    long droppedCount = kind.isTransfer() ? 0 : comm.emptyCalls.takeBefore(kind, type, op, peer);
    boolean isInPlaceAllToAll = kind == CallKind.ALL_TO_ALL && send == recv;
    if (!grouped && onGpu && !kind.isTransfer() && droppedCount == 0 && !isInPlaceAllToAll) {
      single.set(kind, input, output, op, peer);
      singleCommunicator = communicator;
      singleStream = stream;
      return;
    }
    CommGroupCalls commCalls = callsFor(comm, communicator, onGpu, stream);
    if (droppedCount > 0) {
      Buffer emptyBuffer = requireNonNull(input != null ? input : output).slice(0, 0);
      commCalls.add(kind, emptyBuffer, emptyBuffer, op, peer);
      addCountComparison(commCalls, droppedCount - 1, emptyBuffer);
    }
    if (isInPlaceAllToAll) {
      addInPlaceAllToAll(commCalls, requireNonNull(input), count, communicator);
    } else {
      commCalls.add(kind, input, output, op, peer);
    }
  }

  /**
   * Encodes a number as one empty call per binary digit, so that ranks with different numbers get a
   * mismatch.
   */
  private static void addCountComparison(
      CommGroupCalls commCalls, long number, Buffer emptyBuffer) {
    for (long bits = number; bits > 0; bits /= 2) {
      commCalls.add(
          bits % 2 == 0 ? CallKind.ALL_GATHER : CallKind.ALL_TO_ALL,
          emptyBuffer,
          emptyBuffer,
          ReduceOp.SUM,
          0);
    }
  }

  /**
   * Adds an in-place all-to-all as sends and receives, as NCCL does. Its result is undefined, but
   * nccl-tests times it.
   */
  private static void addInPlaceAllToAll(
      CommGroupCalls commCalls, Buffer data, long count, Communicator communicator) {
    for (int peer = 0; peer < communicator.size(); peer++) {
      if (peer != communicator.rank()) {
        Buffer part = data.slice(peer * count, count);
        commCalls.add(CallKind.SEND, part, null, ReduceOp.SUM, peer);
        commCalls.add(CallKind.RECV, null, part, ReduceOp.SUM, peer);
      }
    }
  }

  private CommGroupCalls callsFor(
      NcclComm comm, Communicator communicator, boolean onGpu, @Nullable CudaStream stream) {
    int index = usedCount - 1;
    while (index >= 0 && !callsByComm.get(index).isFor(comm, onGpu)) {
      index--;
    }
    if (index < 0) {
      if (usedCount == callsByComm.size()) {
        callsByComm.add(new CommGroupCalls());
      }
      index = usedCount++;
      callsByComm.get(index).begin(comm, communicator, onGpu);
    }
    CommGroupCalls commCalls = callsByComm.get(index);
    if (stream != null) {
      commCalls.addStream(stream);
    }
    return commCalls;
  }

  /**
   * Starts all calls and tasks, and waits for the host calls and tasks of blocking communicators.
   */
  int launch() {
    Communicator communicator = singleCommunicator;
    if (communicator != null) {
      singleCommunicator = null;
      single.issue(communicator.on(requireNonNull(singleStream)));
      return SUCCESS;
    }
    try {
      for (int i = 0; i < usedCount; i++) {
        callsByComm.get(i).prepare();
      }
    } catch (RuntimeException e) {
      discard();
      throw e;
    }
    try {
      boolean inProgress = runCalls();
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
  private boolean runCalls() {
    CommGroupCalls lastBlocking = null;
    boolean inProgress = false;
    for (int i = 0; i < usedCount; i++) {
      lastBlocking = callsByComm.get(i).isBlocking() ? callsByComm.get(i) : lastBlocking;
    }
    for (int i = 0; i < usedCount; i++) {
      try {
        inProgress |= !callsByComm.get(i).equals(lastBlocking) && callsByComm.get(i).start();
      } catch (RuntimeException e) {
        recordFailure(e);
      }
    }
    for (int i = usedCount - 1; lastBlocking != null && i >= 0; i--) {
      try {
        callsByComm.get(i).finish(callsByComm.get(i).equals(lastBlocking));
      } catch (RuntimeException e) {
        recordFailure(e);
      }
    }
    return inProgress;
  }

  private boolean runTasks() {
    if (tasks.isEmpty()) {
      return false;
    }
    tasks.forEach(AsyncCommTask::start);
    tasks.stream().filter(AsyncCommTask::isAwaited).forEach(task -> recordFailure(task.await()));
    return !tasks.stream().allMatch(AsyncCommTask::isAwaited);
  }

  private void recordFailure(@Nullable Throwable thrown) {
    failure = failure == null ? thrown : failure;
  }

  void discard() {
    RuntimeException reason = Errors.usage("its group was discarded, after an error in one call");
    for (int i = 0; i < usedCount; i++) {
      callsByComm.get(i).refuse(reason);
    }
    tasks.forEach(task -> task.refuse(reason));
    clear();
  }

  private void clear() {
    while (usedCount > 0) {
      callsByComm.get(--usedCount).clear();
    }
    tasks.clear();
    failure = null;
    while (!aborting.isEmpty()) {
      aborting.removeLast().finishAbort();
    }
  }
}
