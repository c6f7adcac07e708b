package io.jccl.cli.tune;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import java.util.List;

/** Times algorithms on one rank and one kind of memory. */
abstract class AlgorithmTimer implements AutoCloseable {
  final TuneJob job;
  final Planner planner;

  /** The kind of memory, in words. */
  final String memory;

  /** The largest size to time. */
  final long maxBytes;

  /** The input and the output. They grow with the sizes, of which a slow network skips some. */
  private List<Buffer> buffers = List.of();

  AlgorithmTimer(TuneJob job, Planner planner, String memory, long maxBytes) {
    this.job = job;
    this.planner = planner;
    this.memory = memory;
    this.maxBytes = maxBytes;
  }

  /** Returns the object on which calls of this kind and size run an algorithm. */
  abstract Collectives callsWith(Algorithm algorithm, CallKind kind, long bytes);

  /** Allocates a buffer of float32. */
  abstract Buffer allocate(long count);

  /** Waits until all calls have completed. */
  abstract void awaitCalls();

  @Override
  public abstract void close();

  /** Rounds a size to one that is valid for the collective. */
  long roundSize(CallKind kind, long bytes) {
    long unit = (long) Float.BYTES * parts(kind);
    return kind == CallKind.BARRIER ? 0 : Math.max(1, bytes / unit) * unit;
  }

  /**
   * Makes consecutive calls. Returns the seconds per call on the slowest rank; all ranks get the
   * same value.
   */
  double time(Algorithm algorithm, CallKind kind, long bytes, int calls) {
    Runnable call = call(callsWith(algorithm, kind, bytes), kind, bytes / Float.BYTES);
    job.control.barrier();
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      call.run();
    }
    awaitCalls();
    return job.maxOverRanks((System.nanoTime() - start) / 1e9 / calls);
  }

  final void freeBuffers() {
    buffers.forEach(Buffer::close);
    buffers = List.of();
  }

  private Runnable call(Collectives comm, CallKind kind, long count) {
    if (buffers.isEmpty() || buffers.getFirst().count() < count) {
      freeBuffers();
      buffers = List.of(allocate(count), allocate(count));
    }
    Buffer send = buffers.getFirst();
    Buffer recv = buffers.getLast();
    Buffer input = send.slice(0, count);
    Buffer result = recv.slice(0, count);
    Buffer inputPart = send.slice(0, count / parts(kind));
    Buffer resultPart = recv.slice(0, count / parts(kind));
    return switch (kind) {
      case ALL_REDUCE -> () -> comm.allReduce(input, result, ReduceOp.SUM);
      case REDUCE -> () -> comm.reduce(input, result, ReduceOp.SUM, 0);
      case REDUCE_SCATTER -> () -> comm.reduceScatter(input, resultPart, ReduceOp.SUM);
      case BROADCAST -> () -> comm.broadcast(input, result, 0);
      case ALL_GATHER -> () -> comm.allGather(inputPart, result);
      case ALL_TO_ALL -> () -> comm.allToAll(input, result);
      case GATHER -> () -> comm.gather(inputPart, result, 0);
      case SCATTER -> () -> comm.scatter(input, resultPart, 0);
      case BARRIER -> comm::barrier;
      default -> throw new IllegalStateException(kind + " has no schedule");
    };
  }

  private int parts(CallKind kind) {
    return kind.hasParts() ? job.control.size() : 1;
  }
}
