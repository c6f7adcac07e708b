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
  private final List<RecordedCall> requests = new ArrayList<>();

  /** The streams that the calls named. The list is empty if there is no GPU. */
  private final List<CudaStream> streams = new ArrayList<>();

  private int size;
  private int unmatchedSelfSends;
  private boolean onGpu;
  private @Nullable NcclComm comm;
  private @Nullable Communicator engine;
  private @Nullable Work work;

  void begin(NcclComm comm, Communicator engine, boolean onGpu) {
    this.comm = comm;
    this.engine = engine;
    this.onGpu = onGpu;
  }

  boolean isFor(NcclComm other, boolean gpu) {
    return other.equals(comm) && gpu == onGpu;
  }

  void use(CudaStream stream) {
    if (!streams.contains(stream)) {
      streams.add(stream);
    }
  }

  void add(CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
    if (size == requests.size()) {
      requests.add(new RecordedCall());
    }
    requests.get(size++).set(kind, send, recv, op, peer);
    if (kind.isTransfer() && peer == requireNonNull(engine).rank()) {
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
  boolean blocks() {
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
    Work started = requireNonNull(engine).submit(this);
    if (blocks()) {
      work = started;
      return false;
    }
    requireNonNull(comm).follow(started);
    return true;
  }

  /**
   * Waits for the calls that {@link #start} began, or runs them on this thread if they were not
   * started.
   */
  void finish(boolean here) {
    if (here) {
      makeAll(requireNonNull(engine));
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
    makeAll(requireNonNull(engine).on(first));
    for (int i = 1; i < streams.size(); i++) {
      NcclInterop.makeStreamWait(streams.get(i), first);
    }
  }

  private void makeAll(Collectives calls) {
    if (size == 1) {
      requests.getFirst().make(calls);
    } else {
      calls.group(this);
    }
  }

  @Override
  public void accept(Collectives calls) {
    for (int i = 0; i < size; i++) {
      requests.get(i).make(calls);
    }
  }

  void refuse(RuntimeException reason) {
    requests.subList(0, size).forEach(request -> request.refuse(requireNonNull(comm), reason));
  }

  void clear() {
    streams.clear();
    size = 0;
    unmatchedSelfSends = 0;
    comm = null;
    engine = null;
    work = null;
  }
}
