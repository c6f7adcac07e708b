package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import java.lang.foreign.Arena;
import java.util.function.Consumer;

/** One rank's buffers for a workload at one size, and the calls on them. */
final class Trial implements AutoCloseable {
  private static final int ROOT = 0;

  private final Communicator comm;
  private final Workload workload;
  private final ReduceOp op;
  private final Arena arena = Arena.ofShared();
  private final long bytes;
  private final long part;
  private final Buffer send;
  private final Buffer recv;
  private final Consumer<Collectives> transfers = this::passOn;

  /** By how many elements the inputs' patterns have moved on. */
  private long shift;

  /** As in nccl-tests, the size is the larger buffer's. A part has at least one element. */
  Trial(Communicator comm, Workload workload, long bytes) {
    this.comm = comm;
    this.workload = workload;
    this.bytes = bytes;
    op = workload.reduction().op();
    long count = Math.max(1, bytes / workload.type().byteSize());
    part = Math.max(1, count / comm.size());
    long parts = part * comm.size();
    send =
        allocate(
            switch (workload.collective()) {
              case ALL_REDUCE, BROADCAST, SENDRECV -> count;
              case ALL_GATHER -> part;
              case REDUCE_SCATTER, ALLTOALL -> parts;
            });
    recv =
        switch (workload.collective()) {
          case ALL_REDUCE, SENDRECV -> allocate(count);
          case BROADCAST -> send; // In place, as MPI_Bcast is.
          case REDUCE_SCATTER -> allocate(part);
          case ALL_GATHER, ALLTOALL -> allocate(parts);
        };
    refill();
  }

  /** Spoils the result first, since in a broadcast the root's result is its input. */
  private void refill() {
    Pattern.spoil(recv);
    if (workload.collective() != Collective.BROADCAST || comm.rank() == ROOT) {
      inputOf(comm.rank()).write(send);
    }
  }

  private Pattern inputOf(int rank) {
    return Pattern.input(workload.type(), rank).from(shift);
  }

  private Buffer allocate(long count) {
    return workload.memory().allocate(comm, arena, workload.type(), count);
  }

  Communicator comm() {
    return comm;
  }

  long bytes() {
    return bytes;
  }

  Workload workload() {
    return workload;
  }

  /** What the buffers themselves take. */
  long bufferBytes() {
    long recvBytes = workload.collective() == Collective.BROADCAST ? 0 : recv.segment().byteSize();
    return send.segment().byteSize() + recvBytes;
  }

  void run(long calls) {
    for (long i = 0; i < calls; i++) {
      call(comm);
    }
  }

  /** Seconds a call, on the slowest rank. */
  double secondsEach(long calls) {
    comm.barrier();
    long start = System.nanoTime();
    run(calls);
    return Report.worst(comm, (System.nanoTime() - start) / 1e9 / calls);
  }

  void call(Collectives calls) {
    switch (workload.collective()) {
      case ALL_REDUCE -> calls.allReduce(send, recv, op);
      case BROADCAST -> calls.broadcast(send, recv, ROOT);
      case ALL_GATHER -> calls.allGather(send, recv);
      case REDUCE_SCATTER -> calls.reduceScatter(send, recv, op);
      case ALLTOALL -> calls.allToAll(send, recv);
      case SENDRECV -> calls.group(transfers);
    }
  }

  private void passOn(Collectives calls) {
    calls.send(send, (comm.rank() + 1) % comm.size());
    calls.recv(recv, previousRank());
  }

  private int previousRank() {
    return (comm.rank() + comm.size() - 1) % comm.size();
  }

  /** Makes one more call, on new inputs so that a stale result cannot pass, and checks it. */
  void check() {
    check(() -> call(comm));
  }

  /** The same, where {@code call} makes that call and waits for it. */
  void check(Runnable call) {
    shift++;
    refill();
    call.run();
    Pattern reduced =
        Pattern.reduced(workload.type(), workload.reduction(), comm.size()).from(shift);
    long ownPart = comm.rank() * part;
    String what = workload + " on rank " + comm.rank();
    switch (workload.collective()) {
      case ALL_REDUCE -> reduced.check(recv, what);
      case BROADCAST -> inputOf(ROOT).check(recv, what);
      case ALL_GATHER -> checkParts(0, what);
      case REDUCE_SCATTER -> reduced.from(ownPart).check(recv, what);
      case ALLTOALL -> checkParts(ownPart, what);
      case SENDRECV -> inputOf(previousRank()).check(recv, what);
    }
  }

  /** Each part of the result is one rank's input, from an offset. */
  private void checkParts(long offset, String what) {
    for (int rank = 0; rank < comm.size(); rank++) {
      inputOf(rank).from(offset).check(recv.slice(rank * part, part), what + ", part " + rank);
    }
  }

  @Override
  public void close() {
    send.close();
    recv.close();
    arena.close();
  }
}
