package io.jccl.chaos;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.chaos.PlannedCall.Kind;
import java.util.List;

/**
 * Makes a series of calls that differ only in their values. The victim passes a wrong argument to
 * the first, catches the exception and continues, so each of its later calls could be paired with
 * the other ranks' previous call.
 */
final class RefusedCallSeries {
  private static final int CALLS = 4;
  private static final List<Kind> KINDS =
      List.of(Kind.ALL_REDUCE, Kind.ALL_GATHER, Kind.BROADCAST, Kind.REDUCE, Kind.SHIFT);

  private RefusedCallSeries() {}

  /** Makes this rank's side of the series. Each call that returns is checked. */
  static void makeCalls(Communicator comm, MemoryKind memory, int victim, SeededRandom random) {
    Kind kind = random.pick(KINDS);
    int size = comm.size();
    int count = random.logUniform(1, 8_000);
    int root = random.between(kind == Kind.SHIFT ? 1 : 0, size - 1);
    for (int i = 0; i < CALLS; i++) {
      int salt = random.below(Integer.MAX_VALUE);
      try (PreparedCalls batch = new PreparedCalls(comm, memory, random)) {
        batch.add(new PlannedCall(kind, DataType.INT32, ReduceOp.SUM, count, root, size, salt));
        if (i == 0 && comm.rank() == victim) {
          makeRefusedCall(comm, kind, count);
        } else {
          batch.execute(batch::issue);
        }
      }
    }
  }

  private static void makeRefusedCall(Communicator comm, Kind kind, int count) {
    Buffer data = Buffer.of(new int[count]);
    Buffer tooLong = Buffer.of(new int[count * comm.size() + 1]);
    int invalidRank = comm.size();
    try {
      switch (kind) {
        case ALL_REDUCE -> comm.allReduce(data, tooLong, ReduceOp.SUM);
        case ALL_GATHER -> comm.allGather(data, tooLong);
        case BROADCAST -> comm.broadcast(data, data, invalidRank);
        case REDUCE -> comm.reduce(data, data, ReduceOp.SUM, invalidRank);
        default -> comm.send(data, invalidRank);
      }
      new RankEvent(RankEvent.Kind.WRONG, "success in spite of a wrong argument to " + kind)
          .report();
    } catch (IllegalArgumentException e) {
      new RankEvent(RankEvent.Kind.REFUSED, String.valueOf(e.getMessage())).report();
    }
  }
}
