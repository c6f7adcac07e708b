package io.jccl.cli.perf;

import io.jccl.call.CallKind;

/** The collectives that nccl-tests benchmarks, named after its programs. */
enum PerfCollective {
  ALL_REDUCE,
  ALL_GATHER,
  REDUCE_SCATTER,
  BROADCAST,
  REDUCE,
  ALLTOALL,
  ALLTOALLV,
  GATHER,
  SCATTER,
  SENDRECV,
  HYPERCUBE;

  boolean reduces() {
    return this == ALL_REDUCE || this == REDUCE_SCATTER || this == REDUCE;
  }

  boolean hasRoot() {
    return this == BROADCAST || this == REDUCE || this == GATHER || this == SCATTER;
  }

  boolean hasInPlaceForm() {
    return this != ALLTOALL && this != ALLTOALLV && this != SENDRECV;
  }

  /** Returns whether each rank's input is one part of the output. */
  boolean gathersParts() {
    return this == ALL_GATHER || this == GATHER || this == HYPERCUBE;
  }

  /** Returns whether each rank's output is one part of the input. */
  boolean scattersParts() {
    return this == REDUCE_SCATTER || this == SCATTER;
  }

  /** Returns whether the size is divided into one part per rank. */
  boolean hasParts() {
    return gathersParts() || scattersParts() || this == ALLTOALL || this == ALLTOALLV;
  }

  /** Returns the kind of call whose schedules {@code --simulate} uses. */
  CallKind simulatedKind() {
    return switch (this) {
      case ALL_REDUCE -> CallKind.ALL_REDUCE;
      case ALL_GATHER -> CallKind.ALL_GATHER;
      case REDUCE_SCATTER -> CallKind.REDUCE_SCATTER;
      case BROADCAST -> CallKind.BROADCAST;
      case REDUCE -> CallKind.REDUCE;
      case ALLTOALL -> CallKind.ALL_TO_ALL;
      case GATHER -> CallKind.GATHER;
      case SCATTER -> CallKind.SCATTER;
      case ALLTOALLV, SENDRECV, HYPERCUBE ->
          throw new IllegalArgumentException(
              "--simulate cannot apply: "
                  + this
                  + " consists of sends and receives, and has no schedule");
    };
  }

  /** Returns the ratio of bus bandwidth to algorithm bandwidth. */
  double busFactor(int ranks) {
    return switch (this) {
      case ALL_REDUCE -> 2.0 * (ranks - 1) / ranks;
      case ALL_GATHER, REDUCE_SCATTER, ALLTOALL, ALLTOALLV, GATHER, SCATTER ->
          (ranks - 1.0) / ranks;
      case BROADCAST, REDUCE, SENDRECV, HYPERCUBE -> 1;
    };
  }

  @Override
  public String toString() {
    return FlagConverters.lowerCaseName(this);
  }
}
