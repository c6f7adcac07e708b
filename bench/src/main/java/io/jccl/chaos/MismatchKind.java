package io.jccl.chaos;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.chaos.PlannedCall.Kind;
import java.util.List;

/** The ways in which the victim's call can differ from the other ranks' calls. */
enum MismatchKind {
  KIND(Kind.ALL_REDUCE, Kind.REDUCE, Kind.BROADCAST, Kind.ALL_GATHER, Kind.SCATTER, Kind.BARRIER),
  COUNT(Kind.ALL_REDUCE, Kind.REDUCE_SCATTER, Kind.BROADCAST, Kind.GATHER, Kind.ALL_TO_ALL),
  TYPE(Kind.ALL_REDUCE, Kind.REDUCE, Kind.ALL_GATHER, Kind.SCATTER, Kind.ALL_TO_ALL),
  OP(Kind.ALL_REDUCE, Kind.REDUCE, Kind.REDUCE_SCATTER),
  ROOT(Kind.REDUCE, Kind.BROADCAST, Kind.GATHER, Kind.SCATTER),
  /** The victim sends more than the next rank receives. */
  TRANSFER(Kind.PASS),
  /** The victim waits to receive from a rank that is in a collective. */
  CYCLE(Kind.ALL_REDUCE, Kind.BARRIER);

  @SuppressWarnings("ImmutableEnumChecker") // List.of
  private final List<Kind> kinds;

  MismatchKind(Kind... kinds) {
    this.kinds = List.of(kinds);
  }

  /**
   * Makes this rank's call of the mismatch, and reports an error if a call returns that should have
   * failed.
   */
  void makeCall(Communicator comm, int victim, SeededRandom random) {
    int size = comm.size();
    int next = (victim + 1) % size;
    int count = random.logUniform(1, 100_000);
    int root = this == TRANSFER ? victim : random.below(size);
    PlannedCall baseCall =
        new PlannedCall(random.pick(kinds), DataType.INT32, ReduceOp.SUM, count, root, size, 0);
    PlannedCall call = comm.rank() == victim ? mismatched(baseCall, random) : baseCall;
    if (this == CYCLE && comm.rank() == victim) {
      comm.recv(Buffer.of(new int[count]), next);
    } else {
      call.issue(
          comm,
          comm.rank(),
          zeroBuffer(call, call.sendCount()),
          zeroBuffer(call, call.recvCount()));
    }
    if (this != TRANSFER || comm.rank() == next) {
      new RankEvent(RankEvent.Kind.WRONG, "success in spite of a mismatch of " + this + ": " + call)
          .report();
    }
  }

  private PlannedCall mismatched(PlannedCall call, SeededRandom random) {
    int count = call.count();
    return new PlannedCall(
        this == KIND
            ? kinds.get(random.other(kinds.indexOf(call.kind()), kinds.size()))
            : call.kind(),
        this == TYPE ? DataType.FLOAT32 : call.type(),
        this == OP ? ReduceOp.MAX : call.op(),
        this == COUNT || this == TRANSFER ? count + random.logUniform(1, 100_000) : count,
        this == ROOT ? random.other(call.root(), call.size()) : call.root(),
        call.size(),
        call.salt());
  }

  private static Buffer zeroBuffer(PlannedCall call, int count) {
    return call.type() == DataType.INT32 ? Buffer.of(new int[count]) : Buffer.of(new float[count]);
  }
}
