package io.jccl.chaos;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.chaos.Call.Kind;
import java.util.List;

/** The ways in which one rank's call can fail to fit the others'. */
enum Clash {
  KIND(Kind.ALL_REDUCE, Kind.REDUCE, Kind.BROADCAST, Kind.ALL_GATHER, Kind.SCATTER, Kind.BARRIER),
  COUNT(Kind.ALL_REDUCE, Kind.REDUCE_SCATTER, Kind.BROADCAST, Kind.GATHER, Kind.ALL_TO_ALL),
  TYPE(Kind.ALL_REDUCE, Kind.REDUCE, Kind.ALL_GATHER, Kind.SCATTER, Kind.ALL_TO_ALL),
  OP(Kind.ALL_REDUCE, Kind.REDUCE, Kind.REDUCE_SCATTER),
  ROOT(Kind.REDUCE, Kind.BROADCAST, Kind.GATHER, Kind.SCATTER),
  /** It sends more than the next rank receives. */
  TRANSFER(Kind.PASS),
  /** It waits to receive from a rank that is in a collective. */
  CYCLE(Kind.ALL_REDUCE, Kind.BARRIER);

  @SuppressWarnings("ImmutableEnumChecker") // List.of
  private final List<Kind> kinds;

  Clash(Kind... kinds) {
    this.kinds = List.of(kinds);
  }

  /** Makes this rank's side of the clash, and reports it if a call that cannot succeed does. */
  void provoke(Communicator comm, int victim, Dice dice) {
    int size = comm.size();
    int next = (victim + 1) % size;
    int count = dice.spread(1, 100_000);
    int root = this == TRANSFER ? victim : dice.below(size);
    Call usual = new Call(dice.pick(kinds), DataType.INT32, ReduceOp.SUM, count, root, size, 0);
    Call call = comm.rank() == victim ? vary(usual, dice) : usual;
    if (this == CYCLE && comm.rank() == victim) {
      comm.recv(Buffer.of(new int[count]), next);
    } else {
      call.make(comm, comm.rank(), blank(call, call.sendCount()), blank(call, call.recvCount()));
    }
    if (this != TRANSFER || comm.rank() == next) {
      new Event(Event.Kind.WRONG, "success in spite of a clash of " + this + ": " + call).report();
    }
  }

  private Call vary(Call call, Dice dice) {
    int count = call.count();
    return new Call(
        this == KIND
            ? kinds.get(dice.other(kinds.indexOf(call.kind()), kinds.size()))
            : call.kind(),
        this == TYPE ? DataType.FLOAT32 : call.type(),
        this == OP ? ReduceOp.MAX : call.op(),
        this == COUNT || this == TRANSFER ? count + dice.spread(1, 100_000) : count,
        this == ROOT ? dice.other(call.root(), call.size()) : call.root(),
        call.size(),
        call.salt());
  }

  private static Buffer blank(Call call, int count) {
    return call.type() == DataType.INT32 ? Buffer.of(new int[count]) : Buffer.of(new float[count]);
  }
}
