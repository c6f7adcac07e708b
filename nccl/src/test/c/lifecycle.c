/* Scenarios that create, split, shrink, grow and destroy communicators. */
#include <pthread.h>
#include <signal.h>

#include "check.h"

static pthread_barrier_t barrier;

static void split_and_revoke(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm, child;
  int *data = new_sequence(1, 0);
  OK(ncclCommInitRank(&comm, size, id, rank));
  OK(ncclCommSplit(comm, rank == 1 ? NCCL_SPLIT_NOCOLOR : 7, -rank, &child, NULL));
  CHECK((child == NULL) == (rank == 1));
  if (child != NULL) check_comm(child, rank == 0, 2);
  OK(ncclCommDestroy(child));
  check_comm(comm, rank, size);

  pthread_barrier_wait(&barrier);
  OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
  OK(await_ready(comm));
  RETURNS(ncclInvalidUsage, ncclBcast(data, 1, ncclInt, 0, comm, NULL));
  RETURNS(ncclInvalidUsage, ncclCommFinalize(comm));
  OK(ncclCommSplit(comm, 0, rank, &child, NULL));
  check_comm(child, rank, size);
  OK(ncclCommDestroy(child));
  OK(ncclCommDestroy(comm));
}

SCENARIO(split) {
  pthread_barrier_init(&barrier, NULL, 3);
  in_threads(3, split_and_revoke);
}

/* Rank 0 is alive and makes no call. The parent still works afterwards. */
static void shrink_without_rank_0(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm, child;
  OK(ncclCommInitRank(&comm, size, id, rank));
  if (rank != 0) {
    OK(ncclCommShrink(comm, (int[]){0}, 1, &child, NULL, NCCL_SHRINK_DEFAULT));
    check_comm(child, rank - 1, size - 1);
    OK(ncclCommDestroy(child));
  }
  pthread_barrier_wait(&barrier);
  check_comm(comm, rank, size);
  OK(ncclCommDestroy(comm));
}

SCENARIO(shrink) {
  pthread_barrier_init(&barrier, NULL, 3);
  in_threads(3, shrink_without_rank_0);
}

static void shrink_after_death(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm, child;
  int *data = new_sequence(1, 0), ignored;
  cudaStream_t stream = new_stream();
  OK(ncclCommInitRank(&comm, size, id, rank));
  check_comm(comm, rank, size);
  if (rank == 1) {
    usleep(200000); /* lets the others finish that call */
    raise(SIGKILL);
  }
  ncclResult_t result = ncclAllReduce(data, data, 1, ncclInt, ncclSum, comm, stream);
  CHECK(result == ncclRemoteError || (on_gpu && result == ncclSuccess));
  RETURNS(ncclRemoteError, await_failure(comm));
  LAST_ERROR_HAS("rank 1");
  download(&ignored, data, sizeof ignored, stream);
  OK(ncclCommShrink(comm, (int[]){1}, 1, &child, NULL, NCCL_SHRINK_ABORT));
  int on_host = 1; /* The parent's failure on this stream does not concern the child. */
  OK(ncclAllReduce(&on_host, &on_host, 1, ncclInt, ncclSum, child, stream));
  CHECK(on_host == size - 1);
  OK(ncclCommAbort(comm));
  check_comm(child, rank / 2, size - 1);
  OK(ncclCommDestroy(child));
}

SCENARIO(death) { in_processes(3, shrink_after_death); }

static ncclUniqueId ids[2];

/* Two ranks start from two ids, and a third joins them. Of the first two, only rank 1 has the id
 * for the grow. */
static void start_and_grow(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm = NULL, grown;
  if (rank < 2) {
    ids[rank] = id;
    if (rank == 1) OK(ncclGetUniqueId(&ids[1]));
  }
  pthread_barrier_wait(&barrier);
  if (rank < 2) OK(ncclCommInitRankScalable(&comm, 2, rank, 2, ids, NULL));
  pthread_barrier_wait(&barrier);
  if (rank == 1) OK(ncclCommGetUniqueId(comm, &ids[0]));
  pthread_barrier_wait(&barrier);
  OK(ncclCommGrow(comm, size, rank == 0 ? NULL : &ids[0], rank < 2 ? -1 : rank, &grown, NULL));
  OK(ncclCommDestroy(comm));
  check_comm(grown, rank, size);
  OK(ncclCommDestroy(grown));
}

SCENARIO(grow) {
  pthread_barrier_init(&barrier, NULL, 3);
  in_threads(3, start_and_grow);
}

/* One thread needs no group to make the calls of several non-blocking ranks. */
SCENARIO(non_blocking) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comms[2], children[2];
  ncclResult_t state;
  ncclUniqueId id;
  int *data[2] = {new_sequence(4, 0), new_sequence(4, 10)};
  cudaStream_t streams[2] = {new_stream(), new_stream()};
  OK(ncclGetUniqueId(&id));
  RETURNS(ncclInProgress, ncclCommInitRankConfig(&comms[0], 2, id, 0, &config));
  OK(ncclCommGetAsyncError(comms[0], &state));
  CHECK(state == ncclInProgress);
  RETURNS(ncclInvalidArgument, ncclBcast(data[0], 4, ncclInt, 0, comms[0], streams[0]));
  RETURNS(ncclInProgress, ncclCommInitRankConfig(&comms[1], 2, id, 1, &config));
  for (int r = 0; r < 2; r++) OK(await_ready(comms[r]));

  for (int r = 0; r < 2; r++) {
    RETURNS(ncclInProgress, ncclCommSplit(comms[r], 0, r, &children[r], NULL));
  }
  for (int r = 0; r < 2; r++) OK(await_ready(children[r]));
  for (int r = 0; r < 2; r++) {
    RETURNS(on_gpu ? ncclSuccess : ncclInProgress,
            ncclAllReduce(data[r], data[r], 4, ncclInt, ncclSum, children[r], streams[r]));
  }
  for (int r = 0; r < 2; r++) {
    OK(await_ready(children[r]));
    CHECK(has_sequence(data[r], 4, 10, 2, streams[r]));
  }
  for (int r = 0; r < 2; r++) {
    RETURNS(ncclInProgress, ncclCommFinalize(children[r]));
    OK(await_ready(children[r]));
    OK(ncclCommDestroy(children[r]));
    OK(ncclCommDestroy(comms[r]));
  }

  OK(ncclGetUniqueId(&id)); /* for an init that no other rank joins */
  RETURNS(ncclInProgress, ncclCommInitRankConfig(&comms[0], 2, id, 0, &config));
  OK(ncclCommAbort(comms[0]));
}

static void *watch_and_abort(void *comm) {
  for (int i = 0; i < 200; i++, usleep(1000)) OK(await_ready(comm));
  OK(ncclCommAbort(comm));
  return NULL;
}

/* Another thread aborts a call that the peer never joins, as a framework's watchdog does. */
SCENARIO(watchdog) {
  ncclComm_t comms[2];
  pthread_t thread;
  int *data = new_sequence(1, 0), ignored;
  cudaStream_t stream = new_stream();
  OK(ncclCommInitAll(comms, 2, (int[2]){0}));
  CHECK(pthread_create(&thread, NULL, watch_and_abort, comms[0]) == 0);
  ncclResult_t result = ncclAllReduce(data, data, 1, ncclInt, ncclSum, comms[0], stream);
  CHECK(result != ncclSuccess || on_gpu);
  download(&ignored, data, sizeof ignored, stream);
  pthread_join(thread, NULL);
  OK(ncclCommDestroy(comms[1]));
}

static void *split_and_destroy(void *comm) {
  ncclComm_t child;
  OK(ncclCommSplit(comm, 0, 0, &child, NULL));
  OK(ncclCommDestroy(child));
  return NULL;
}

/* A blocking communicator never reports ncclInProgress, which a watchdog would treat as a
 * failure. */
SCENARIO(watched_split) {
  ncclComm_t comms[2];
  ncclResult_t state;
  pthread_t thread;
  OK(ncclCommInitAll(comms, 2, NULL));
  CHECK(pthread_create(&thread, NULL, split_and_destroy, comms[0]) == 0);
  for (int i = 0, size; i < 200; i++, usleep(1000)) {
    OK(ncclCommGetAsyncError(comms[0], &state));
    OK(state);
    OK(ncclCommCount(comms[0], &size));
  }
  split_and_destroy(comms[1]);
  pthread_join(thread, NULL);
  for (int r = 0; r < 2; r++) OK(ncclCommDestroy(comms[r]));
}

/* Rank 1 is alive but never joins the call, so the shrink must abort that call. */
SCENARIO(shrink_stuck) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comms[2], child;
  ncclUniqueId id;
  int data = 0, size;
  OK(ncclGetUniqueId(&id));
  for (int r = 0; r < 2; r++) {
    RETURNS(ncclInProgress, ncclCommInitRankConfig(&comms[r], 2, id, r, &config));
  }
  for (int r = 0; r < 2; r++) OK(await_ready(comms[r]));
  RETURNS(ncclInProgress, ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, comms[0], NULL));
  RETURNS(ncclInProgress, ncclCommShrink(comms[0], (int[]){1}, 1, &child, NULL, NCCL_SHRINK_ABORT));
  OK(await_ready(child));
  OK(ncclCommCount(child, &size));
  CHECK(size == 1);
  OK(ncclCommDestroy(child));
  for (int r = 0; r < 2; r++) OK(ncclCommAbort(comms[r]));
}

/* The ranks pass different counts. NCCL would hang, or give a wrong result. */
static void call_with_different_counts(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  int *data = new_sequence(11, 0), ignored;
  cudaStream_t stream = new_stream();
  OK(ncclCommInitRank(&comm, size, id, rank));
  ncclResult_t result = ncclAllReduce(data, data, 10 + rank, ncclInt, ncclSum, comm, stream);
  CHECK(result == ncclInvalidUsage || (on_gpu && result == ncclSuccess));
  RETURNS(ncclInvalidUsage, await_failure(comm));
  LAST_ERROR_HAS("11");
  download(&ignored, data, sizeof ignored, stream);
  OK(ncclCommDestroy(comm));
}

SCENARIO(mismatch) { in_threads(2, call_with_different_counts); }
