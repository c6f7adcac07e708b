/* Scenarios for failures that the program has not polled for, and for aborts in groups and exit
 * handlers. */
#include <signal.h>

#include "check.h"

enum { NOT_READY = 600 };

static int query_stream(cudaStream_t stream) {
  return ((int (*)())cuda_function("cuStreamQuery"))(stream);
}

static ncclResult_t sum(int *data, ncclComm_t comm, cudaStream_t stream) {
  return ncclAllReduce(data, data, 1, ncclInt, ncclSum, comm, stream);
}

/* Rank 1 is killed while rank 0 has a call on its stream. Returns that stream. */
static cudaStream_t lose_peer(int rank, ncclComm_t *comm, ncclUniqueId id) {
  OK(ncclCommInitRank(comm, 2, id, rank));
  check_comm(*comm, rank, 2);
  if (rank == 1) {
    sleep(1);
    raise(SIGKILL);
  }
  cudaStream_t stream = new_stream();
  ncclResult_t result = sum(new_sequence(1, 1), *comm, stream);
  if (result != ncclSuccess) exit(result == ncclRemoteError ? 0 : 1); /* this rank was slow */
  return stream;
}

static void finalize_after_unseen_failure(int rank, int size, ncclUniqueId id) {
  (void)size;
  ncclComm_t comm;
  lose_peer(rank, &comm, id);
  RETURNS(ncclRemoteError, ncclCommFinalize(comm));
  LAST_ERROR_HAS("rank 1");
  RETURNS(ncclRemoteError, await_ready(comm));
  OK(ncclCommDestroy(comm));
}

SCENARIO(finalize_reports) { in_processes(2, finalize_after_unseen_failure); }

static void destroy_after_unseen_failure(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  cudaStream_t stream = lose_peer(rank, &comm, id);
  sleep(3);
  CHECK(query_stream(stream) == NOT_READY);
  RETURNS(ncclRemoteError, ncclCommDestroy(comm));
  CUDA(cuStreamSynchronize, stream);
  RETURNS(ncclInvalidArgument, ncclCommCount(comm, &size));
}

SCENARIO(destroy_reports) { in_processes(2, destroy_after_unseen_failure); }

static void poll_idle(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, size, id, rank));
  check_comm(comm, rank, size);
  if (rank == 1) {
    sleep(1);
    raise(SIGKILL);
  }
  RETURNS(ncclRemoteError, await_failure(comm));
  OK(ncclCommDestroy(comm));
}

SCENARIO(idle_death) { in_processes(2, poll_idle); }

/* Rank 2 aborts before it exits, as PyTorch does, and rank 3 just exits. */
static void exit_early(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  int *data = new_sequence(1, rank);
  cudaStream_t stream = new_stream();
  OK(ncclCommInitRank(&comm, size, id, rank));
  check_comm(comm, rank, size);
  if (rank == 2) OK(ncclCommAbort(comm));
  if (rank >= 2) return;
  if (rank == 1) sleep(2);
  OK(rank == 1 ? ncclSend(data, 1, ncclInt, 0, comm, stream)
               : ncclRecv(data, 1, ncclInt, 1, comm, stream));
  CHECK(has_sequence(data, 1, 1, 0, stream));
  OK(await_ready(comm));
  OK(ncclCommFinalize(comm));
  OK(ncclCommDestroy(comm));
}

SCENARIO(early_exits) { in_processes(4, exit_early); }

/* Rank 1 has a wrong type in one step, alone or in a group, and goes on to the next step. */
static void skip_a_step(int rank, int size, ncclUniqueId id) {
  ncclComm_t world, comm;
  OK(ncclCommInitRank(&world, size, id, rank));
  for (int grouped = 0; grouped < 2; grouped++) {
    OK(ncclCommSplit(world, 0, 0, &comm, NULL));
    int step = 0;
    for (ncclResult_t result = ncclSuccess; result == ncclSuccess || result == ncclInvalidArgument;
         step++) {
      int data[2] = {step, step};
      CHECK(step < 4);
      if (grouped) OK(ncclGroupStart());
      if (grouped) OK(sum(data + 1, comm, NULL));
      result = ncclAllReduce(data, data, 1, step == 1 && rank ? 99 : ncclInt, ncclSum, comm, NULL);
      if (grouped) result = ncclGroupEnd();
      CHECK(result != ncclSuccess || data[0] == 2 * step);
    }
    OK(ncclCommDestroy(comm));
  }
  OK(ncclCommDestroy(world));
}

SCENARIO(skipped_step) { in_threads(2, skip_a_step); }

static void skip_batches(int batches, ncclComm_t comm, cudaStream_t stream) {
  for (int i = 0; i < batches; i++) {
    OK(ncclAllReduce(NULL, NULL, 0, ncclInt, ncclSum, comm, stream));
  }
}

/* First both ranks skip the same number of empty batches, and then rank 0 skips more. */
static void have_empty_batches(int rank, int size, ncclUniqueId id) {
  static const int batches[][2] = {{1, 0}, {17, 1}, {7, 6}};
  ncclComm_t world, comm;
  cudaStream_t stream = new_stream();
  OK(ncclCommInitRank(&world, size, id, rank));
  for (int i = 0; i < 3; i++) {
    int *data = new_sequence(1, 1);
    OK(ncclCommSplit(world, 0, rank, &comm, NULL));
    skip_batches(batches[i][0], comm, stream);
    OK(sum(data, comm, stream));
    CHECK(has_sequence(data, 1, 2, 0, stream));
    skip_batches(batches[i][rank], comm, stream);
    ncclResult_t result = sum(data, comm, stream);
    CHECK(result == ncclInvalidUsage || (on_gpu && result == ncclSuccess));
    RETURNS(ncclInvalidUsage, await_failure(comm));
    LAST_ERROR_HAS("(0 x INT32");
    OK(ncclCommDestroy(comm));
  }
  OK(ncclCommDestroy(world));
}

SCENARIO(empty_batch) { in_threads(2, have_empty_batches); }

/* Two communicators have kernels on one stream, which wait for ranks that never call. */
SCENARIO(grouped_aborts) {
  ncclComm_t comms[2][2];
  cudaStream_t stream = new_stream();
  int *data = new_sequence(1, 1);
  for (int i = 0; i < 2; i++) OK(ncclCommInitAll(comms[i], 2, (int[]){0, 0}));
  for (int i = 0; i < 2; i++) OK(sum(data, comms[i][0], stream));
  OK(ncclGroupStart());
  for (int i = 1; i >= 0; i--) OK(ncclCommAbort(comms[i][0]));
  OK(ncclGroupEnd());
  CUDA(cuStreamSynchronize, stream);
  for (int i = 0; i < 2; i++) OK(ncclCommAbort(comms[i][1]));
}

static ncclComm_t exit_comm;
static cudaStream_t exit_stream;

static void abort_and_check_stream(void) {
  RETURNS(NOT_READY, query_stream(exit_stream));
  OK(ncclCommAbort(exit_comm));
  CUDA(cuStreamSynchronize, exit_stream);
  _exit(0);
}

static void exit_with_a_kernel_waiting(void) {
  ncclComm_t comms[2];
  OK(ncclCommInitAll(comms, 2, (int[]){0, 0}));
  exit_comm = comms[0];
  OK(sum(new_sequence(1, 1), exit_comm, exit_stream));
  exit(3);
}

/* The exit handler is registered before the JVM starts, so it runs after the JVM has stopped. */
SCENARIO(abort_at_exit) {
  exit_stream = new_stream();
  atexit(abort_and_check_stream);
  exit_with_a_kernel_waiting();
}

static void abort_only(void) {
  OK(ncclCommAbort(exit_comm));
  _exit(0);
}

/* This exit handler also runs after the CUDA driver's own. */
SCENARIO(abort_after_the_driver) {
  atexit(abort_only);
  exit_stream = new_stream();
  exit_with_a_kernel_waiting();
}

static void wait_for_an_idle_root(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, size, id, rank));
  int data = rank == 0 ? 42 : 0;
  if (rank == 0) {
    /* This passes the warning after 30 s, and then the Java API's default time-out of 600 s. */
    for (int step = 0; step < 32; step++) advance_clock(1);
    for (int step = 0; step < 12; step++) advance_clock(60);
  }
  OK(ncclBcast(&data, 1, ncclInt, 0, comm, NULL));
  CHECK(data == 42);
  OK(ncclCommDestroy(comm));
}

SCENARIO(idle_root) { in_threads(2, wait_for_an_idle_root); }
