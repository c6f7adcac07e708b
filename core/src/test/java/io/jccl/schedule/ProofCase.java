package io.jccl.schedule;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.BufferArea;
import java.util.List;
import java.util.stream.IntStream;

/** A call whose schedules are to be proved, with what the API promises about its buffers. */
record ProofCase(Algorithm algorithm, CallKind kind, int size, int root, int variant) {
  List<Schedule> schedules() {
    return IntStream.range(0, size)
        .mapToObj(rank -> algorithm.schedule(kind, size, rank, root, variant))
        .toList();
  }

  boolean hasParts() {
    return hasEqualBlocks() || kind == CallKind.ALL_GATHER || kind == CallKind.REDUCE_SCATTER;
  }

  /**
   * Whether all blocks have the same length. Otherwise that is only known of blocks with the same
   * number.
   */
  boolean hasEqualBlocks() {
    return kind == CallKind.ALL_TO_ALL || kind == CallKind.GATHER || kind == CallKind.SCATTER;
  }

  boolean exists(int rank, BufferArea area, int block) {
    boolean isOwn = block == rank;
    return switch (area) {
      case INPUT ->
          kind.usesSendBuffer(rank == root)
              && (isOwn || (kind != CallKind.ALL_GATHER && kind != CallKind.GATHER));
      case OUTPUT ->
          kind.usesRecvBuffer(rank == root)
              && (isOwn || (kind != CallKind.REDUCE_SCATTER && kind != CallKind.SCATTER));
      case SCRATCH -> kind != CallKind.BARRIER;
    };
  }
}
