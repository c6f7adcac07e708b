package io.jccl.nccl;

import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaStream;
import io.jccl.ReduceOp;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.cuda.NcclInterop;
import io.jccl.os.Errors;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Collects those calls of an {@link NcclGroup} that share a communicator and a kind of memory (host
 * or GPU), and runs them as one group of the Java API. An instance is reused after {@link #clear}.
 */
final class CommGroupCalls implements Consumer<Collectives> {
  /** The entries from {@link #size} on are unused, and kept for reuse. */
  private final List<RecordedCall> calls = new ArrayList<>();

  /** The streams that the calls named. The list is empty if there is no GPU. */
  private final List<CudaStream> streams = new ArrayList<>();

  private int size;
  private int unmatchedSelfSends;
  private boolean onGpu;
  private @Nullable NcclComm comm;
  private @Nullable Communicator communicator;
  private @Nullable Work work;

  void begin(NcclComm comm, Communicator communicator, boolean onGpu) {
    this.comm = comm;
    this.communicator = communicator;
    this.onGpu = onGpu;
  }

  boolean isFor(NcclComm other, boolean gpu) {
    return other.equals(comm) && gpu == onGpu;
  }

  void addStream(CudaStream stream) {
    if (!streams.contains(stream)) {
      streams.add(stream);
    }
  }

  void add(CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
    if (size == calls.size()) {
      calls.add(new RecordedCall());
    }
    calls.get(size++).set(kind, send, recv, op, peer);
    if (kind.isTransfer() && peer == requireNonNull(communicator).rank()) {
      unmatchedSelfSends += kind == CallKind.SEND ? 1 : -1;
    }
  }

  /**
   * Makes the checks that need the whole group. For host memory, it then waits for the earlier work
   * on the streams.
   */
  void prepare() {
    if (unmatchedSelfSends != 0) {
      throw Errors.usage("a send to this rank itself needs its receive in the same group");
    }
    for (int i = onGpu ? 1 : 0; i < streams.size(); i++) {
      boolean captured = NcclInterop.isCapturing(streams.get(i));
      if (onGpu && captured != NcclInterop.isCapturing(streams.getFirst())) {
        throw Errors.usage(
            "a group has streams that are capturing a graph, and others that are not");
      } else if (!onGpu && captured) {
        throw Errors.usage("a call on host memory cannot be captured in a CUDA graph");
      } else if (!onGpu) {
        NcclInterop.await(streams.get(i));
      }
    }
  }

  /** Whether the launch must wait for these calls. */
  boolean isBlocking() {
    return !onGpu && requireNonNull(comm).config.blocking();
  }

  /**
   * Starts the calls without waiting. Returns whether the program must poll for their completion.
   */
  boolean start() {
    if (onGpu) {
      enqueue();
      return false;
    }
    Work started = requireNonNull(communicator).submit(this);
    if (isBlocking()) {
      work = started;
      return false;
    }
    requireNonNull(comm).track(started);
    return true;
  }

  /**
   * Waits for the calls that {@link #start} began, or runs them on this thread if they were not
   * started.
   */
  void finish(boolean onThisThread) {
    if (onThisThread) {
      issueAll(requireNonNull(communicator));
    } else if (work != null) {
      work.await();
    }
  }

  /**
   * Enqueues the calls on the first stream. They wait for earlier work on all streams, and later
   * work on all streams waits for them.
   */
  private void enqueue() {
    CudaStream first = streams.getFirst();
    try {
      for (int i = 1; i < streams.size(); i++) {
        NcclInterop.makeStreamWait(first, streams.get(i));
      }
    } catch (RuntimeException e) {
      refuse(e);
      throw e;
    }
    issueAll(requireNonNull(communicator).on(first));
    for (int i = 1; i < streams.size(); i++) {
      NcclInterop.makeStreamWait(streams.get(i), first);
    }
  }

  private void issueAll(Collectives target) {
    if (size == 1) {
      calls.getFirst().issue(target);
    } else {
      target.group(this);
    }
  }

  @Override
  public void accept(Collectives target) {
    for (int i = 0; i < size; i++) {
      calls.get(i).issue(target);
    }
  }

  void refuse(RuntimeException reason) {
    calls.subList(0, size).forEach(call -> call.refuse(requireNonNull(comm), reason));
  }

  void clear() {
    streams.clear();
    size = 0;
    unmatchedSelfSends = 0;
    comm = null;
    communicator = null;
    work = null;
  }
}
