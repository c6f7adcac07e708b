package io.jccl.bench;

/** The collectives that are timed, by their names in nccl-tests. */
enum Collective {
  ALL_REDUCE,
  BROADCAST,
  ALL_GATHER,
  REDUCE_SCATTER,
  ALLTOALL,
  SENDRECV
}
