package io.jccl.nccl;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/**
 * The start of a typical program, which the build and an installed {@code jccl exec} run so that
 * the JVM can archive its classes. That takes a third off a first init.
 */
final class Rehearsal {
  private static final int RANKS = 2;
  private static final int ALL_REDUCE = 0;
  private static final int FLOAT32 = 7;

  private Rehearsal() {}

  static void main() {
    long error = Arena.global().allocate(1).address();
    long id = Arena.global().allocate(Pointers.ID_BYTES).address();
    MemorySegment comms = Arena.global().allocate(ValueLayout.JAVA_LONG, RANKS);
    Nccl.start(error, 1);
    Nccl.getUniqueId(id);
    for (int rank = 0; rank < RANKS; rank++) {
      Nccl.initRank(true, comms.address() + (long) rank * Long.BYTES, RANKS, rank, 1, id, 0);
    }
    Nccl.launchGroup();
    for (long comm : comms.toArray(ValueLayout.JAVA_LONG)) {
      long data = Arena.global().allocate(ValueLayout.JAVA_FLOAT).address();
      Nccl.move(true, ALL_REDUCE, data, data, 1, FLOAT32, 0, 0, comm, 0);
    }
    System.exit(Nccl.launchGroup());
  }
}
