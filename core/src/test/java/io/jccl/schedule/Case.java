package io.jccl.schedule;

import io.jccl.call.Kind;
import io.jccl.schedule.Chunk.Area;
import java.util.List;
import java.util.stream.IntStream;

/** A call for which schedules are proved, and what the API promises about its buffers. */
record Case(Algorithm algorithm, Kind kind, int size, int root, int variant) {
  List<Schedule> schedules() {
    return IntStream.range(0, size)
        .mapToObj(rank -> algorithm.schedule(kind, size, rank, root, variant))
        .toList();
  }

  boolean hasParts() {
    return hasEqualBlocks() || kind == Kind.ALL_GATHER || kind == Kind.REDUCE_SCATTER;
  }

  /** Otherwise only blocks of the same number are known to have the same length. */
  boolean hasEqualBlocks() {
    return kind == Kind.ALL_TO_ALL || kind == Kind.GATHER || kind == Kind.SCATTER;
  }

  boolean exists(int rank, Area area, int block) {
    boolean isOwn = block == rank;
    return switch (area) {
      case INPUT ->
          kind.reads(rank == root) && (isOwn || (kind != Kind.ALL_GATHER && kind != Kind.GATHER));
      case OUTPUT ->
          kind.writes(rank == root)
              && (isOwn || (kind != Kind.REDUCE_SCATTER && kind != Kind.SCATTER));
      case SCRATCH -> kind != Kind.BARRIER;
    };
  }
}
