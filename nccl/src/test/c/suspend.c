/* Scenarios for ncclCommSuspend, ncclCommResume and ncclCommMemStats. */
#include <signal.h>

#include "check.h"

enum { COUNT = 100001, CAPTURE_THREAD_LOCAL = 1 };

static uint64_t statistic(ncclComm_t comm, ncclCommMemStat_t stat) {
  uint64_t value = -1;
  OK(ncclCommMemStats(comm, stat, &value));
  return value;
}

static size_t free_bytes(void) {
  size_t available = 0, total;
  if (on_gpu) CUDA(cuMemGetInfo_v2, &available, &total);
  return available;
}

static ncclResult_t sum(int *data, ncclComm_t comm, cudaStream_t stream) {
  return ncclAllReduce(data, data, COUNT, ncclInt, ncclSum, comm, stream);
}

static void *capture_sum(int *data, ncclComm_t comm, cudaStream_t stream) {
  void *graph, *graph_exec;
  CUDA(cuStreamBeginCapture_v2, stream, CAPTURE_THREAD_LOCAL);
  OK(sum(data, comm, stream));
  CUDA(cuStreamEndCapture, stream, &graph);
  CUDA(cuGraphInstantiateWithFlags, &graph_exec, graph, 0L);
  CUDA(cuGraphDestroy, graph);
  return graph_exec;
}

/* Only one rank makes these mistakes, which must not put it out of step with its peers. */
static void misuse_while_suspended(ncclComm_t comm, int *data, cudaStream_t stream) {
  ncclComm_t child;
  RETURNS(ncclInvalidUsage, sum(data, comm, stream));
  LAST_ERROR_HAS("is suspended");
  RETURNS(ncclInvalidUsage, ncclAllReduce(data, data, 0, ncclInt, ncclSum, comm, stream));
  RETURNS(ncclInvalidUsage, ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
  RETURNS(ncclInvalidUsage, ncclCommSplit(comm, 0, 0, &child, NULL));
  OK(ncclGroupStart());
  RETURNS(ncclInvalidUsage, ncclSend(data, 1, ncclInt, 1, comm, stream));
  RETURNS(ncclInvalidUsage, ncclGroupEnd());
  OK(await_ready(comm));
}

static void sleep_and_wake(int rank, int size, ncclUniqueId id) {
  use_own_gpu(rank);
  ncclComm_t comm;
  int *data = new_sequence(COUNT, 0), step = 1;
  cudaStream_t stream = new_stream();
  OK(ncclCommInitRank(&comm, size, id, rank));
  void *graph = on_gpu ? capture_sum(data, comm, stream) : NULL;
  uint64_t bytes = statistic(comm, ncclStatGpuMemSuspend), value;
  CHECK((bytes > 0) == on_gpu);
  CHECK(statistic(comm, ncclStatGpuMemTotal) == bytes + statistic(comm, ncclStatGpuMemPersist));
  /* Threads share the last error, so another rank's mistake could overwrite the one checked below. */
  if (rank == 0) {
    RETURNS(ncclInvalidArgument, ncclCommMemStats(comm, (ncclCommMemStat_t)4, &value));
    RETURNS(ncclInvalidArgument, ncclCommMemStats(comm, ncclStatGpuMemTotal, NULL));
  }

  for (int round = 0; round < 2; round++) {
    if (rank == 0) {
      RETURNS(ncclInvalidUsage, ncclCommResume(comm));
      LAST_ERROR_HAS("not suspended");
      OK(ncclCommSuspend(comm, 0));
    }
    CHECK(statistic(comm, ncclStatGpuMemSuspended) == 0);
    OK(sum(data, comm, stream));
    OK(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
    CHECK(statistic(comm, ncclStatGpuMemSuspended) == 1);
    CHECK(statistic(comm, ncclStatGpuMemSuspend) == bytes);
    if (rank == 0) misuse_while_suspended(comm, data, stream);
    OK(ncclCommResume(comm));
    if (on_gpu) {
      CUDA(cuGraphLaunch, graph, stream);
    } else {
      OK(sum(data, comm, stream));
    }
    CHECK(has_sequence(data, COUNT, 0, step *= size * size, stream));
  }
  OK(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
  if (rank == 0) OK(ncclCommFinalize(comm));
  OK(rank == 1 ? ncclCommAbort(comm) : ncclCommDestroy(comm));
}

SCENARIO(suspend_processes) { in_processes(3, sleep_and_wake); }

SCENARIO(suspend_threads) { in_threads(3, sleep_and_wake); }

static void set_suspended(ncclComm_t comms[2], bool suspends, bool is_blocking) {
  if (is_blocking) OK(ncclGroupStart());
  for (int rank = 0; rank < 2; rank++) {
    RETURNS(is_blocking ? ncclSuccess : ncclInProgress,
            suspends ? ncclCommSuspend(comms[rank], NCCL_SUSPEND_MEM) : ncclCommResume(comms[rank]));
  }
  if (is_blocking) OK(ncclGroupEnd());
  for (int rank = 0; rank < 2; rank++) {
    OK(await_ready(comms[rank]));
    CHECK(statistic(comms[rank], ncclStatGpuMemSuspended) == suspends);
  }
}

/* One thread drives two ranks: first in groups, and then with non-blocking communicators. */
SCENARIO(suspend_one_thread) {
  for (int is_blocking = 1; is_blocking >= 0; is_blocking--) {
    ncclComm_t comms[2];
    ncclUniqueId id;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = is_blocking;
    int *data[2] = {new_sequence(COUNT, 0), new_sequence(COUNT, 0)};
    cudaStream_t streams[2] = {new_stream(), new_stream()};
    OK(ncclGetUniqueId(&id));
    OK(ncclGroupStart());
    for (int rank = 0; rank < 2; rank++) ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config);
    ncclGroupEnd();
    for (int rank = 0; rank < 2; rank++) OK(await_ready(comms[rank]));

    set_suspended(comms, true, is_blocking);
    set_suspended(comms, false, is_blocking);
    OK(ncclGroupStart());
    for (int rank = 0; rank < 2; rank++) OK(sum(data[rank], comms[rank], streams[rank]));
    ncclGroupEnd();
    for (int rank = 0; rank < 2; rank++) {
      OK(await_ready(comms[rank]));
      CHECK(has_sequence(data[rank], COUNT, 0, 2, streams[rank]));
    }

    /* An abort ends a suspension that waits for a peer. */
    if (!is_blocking) RETURNS(ncclInProgress, ncclCommSuspend(comms[0], NCCL_SUSPEND_MEM));
    for (int rank = 0; rank < 2; rank++) OK(ncclCommAbort(comms[rank]));
  }
}

static void lose_suspended_peer(int rank, int size, ncclUniqueId id) {
  use_own_gpu(rank);
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, size, id, rank));
  OK(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
  if (rank == 1) {
    usleep(300000);
    raise(SIGKILL);
  }
  RETURNS(ncclRemoteError, ncclCommResume(comm));
  LAST_ERROR_HAS("rank 1");
  ncclComm_t shrunk;
  OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
  OK(ncclCommShrink(comm, (int[]){1}, 1, &shrunk, NULL, NCCL_SHRINK_DEFAULT));
  check_comm(shrunk, 0, 1);
  OK(ncclCommDestroy(shrunk));
  OK(ncclCommDestroy(comm));
}

SCENARIO(suspend_death) { in_processes(2, lose_suspended_peer); }

/* Each rank needs a GPU that nothing else uses. */
static void resume_without_memory(int rank, int size, ncclUniqueId id) {
  use_own_gpu(rank);
  ncclComm_t comm;
  void *filler;
  OK(ncclCommInitRank(&comm, size, id, rank));
  check_comm(comm, rank, size);
  size_t bytes = statistic(comm, ncclStatGpuMemSuspend), before = free_bytes();
  OK(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
  size_t suspended = free_bytes();
  CHECK(suspended >= before + bytes);

  if (rank == 1) CUDA(cuMemAlloc_v2, &filler, suspended - bytes / 2);
  RETURNS(ncclUnhandledCudaError, ncclCommResume(comm));
  LAST_ERROR_HAS(rank == 1 ? "out of memory" : "rank 1");
  if (rank == 1) CUDA(cuMemFree_v2, filler);
  CHECK(statistic(comm, ncclStatGpuMemSuspended) == 1 && free_bytes() >= suspended);
  OK(ncclCommResume(comm));
  check_comm(comm, rank, size);
  OK(ncclCommDestroy(comm));
}

SCENARIO(suspend_without_memory) { in_processes(2, resume_without_memory); }
