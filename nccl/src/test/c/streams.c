/* Scenarios that need a GPU: stream ordering and CUDA graphs. */
#include "check.h"

enum { SIZE = 2, COUNT = 1001, CAPTURE_GLOBAL = 0, DEVICE_MAP = 2, AT_LEAST = 0 };

static void end_capture(cudaStream_t stream, void **graph_exec) {
  void *graph;
  CUDA(cuStreamEndCapture, stream, &graph);
  CUDA(cuGraphInstantiateWithFlags, graph_exec, graph, 0L);
  CUDA(cuGraphDestroy, graph);
}

/* The ranks double their numbers and swap them, in a graph that is replayed among plain calls. */
static void replay(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  void *graph;
  int *sums = new_sequence(COUNT, 0), *own = new_sequence(COUNT, rank);
  int *other = new_sequence(COUNT, -1);
  cudaStream_t stream = new_stream();
  OK(ncclCommInitRank(&comm, size, id, rank));
  CUDA(cuStreamBeginCapture_v2, stream, CAPTURE_GLOBAL);
  OK(ncclAllReduce(sums, sums, COUNT, ncclInt, ncclSum, comm, stream));
  OK(ncclGroupStart());
  OK(ncclSend(own, COUNT, ncclInt, 1 - rank, comm, stream));
  OK(ncclRecv(other, COUNT, ncclInt, 1 - rank, comm, stream));
  OK(ncclGroupEnd());
  end_capture(stream, &graph);
  CHECK(has_sequence(sums, COUNT, 0, 1, stream));
  for (int round = 1; round <= 3; round++) {
    CUDA(cuGraphLaunch, graph, stream);
    CHECK(has_sequence(sums, COUNT, 0, 1 << round, stream));
    CHECK(has_sequence(other, COUNT, 1 - rank, 1, stream));
    check_comm(comm, rank, size);
  }
  CUDA(cuGraphExecDestroy, graph);
  OK(ncclCommDestroy(comm));
}

static void refuse_to_capture(void) {
  ncclComm_t comm;
  void *graph;
  int *data = new_sequence(2, 0), on_host = 0;
  cudaStream_t captured = new_stream(), plain = new_stream();
  OK(ncclCommInitAll(&comm, 1, NULL));
  CUDA(cuStreamBeginCapture_v2, captured, CAPTURE_GLOBAL);
  OK(ncclGroupStart());
  OK(ncclBcast(data, 1, ncclInt, 0, comm, captured));
  OK(ncclBcast(data + 1, 1, ncclInt, 0, comm, plain));
  RETURNS(ncclInvalidUsage, ncclGroupEnd());
  LAST_ERROR_HAS("capturing");
  RETURNS(ncclInvalidUsage, ncclBcast(&on_host, 1, ncclInt, 0, comm, captured));
  LAST_ERROR_HAS("host memory");
  end_capture(captured, &graph);
  check_comm(comm, 0, 1);
}

SCENARIO(graphs) {
  in_processes(SIZE, replay);
  refuse_to_capture();
}

/* Blocks a stream until the returned word is set. */
static volatile int *block_stream(cudaStream_t stream) {
  void *word, *mapped;
  CUDA(cuMemHostAlloc, &word, sizeof(int), DEVICE_MAP);
  *(int *)word = 0;
  CUDA(cuMemHostGetDevicePointer_v2, &mapped, word, 0);
  CUDA(cuStreamWaitValue32_v2, stream, mapped, 1, AT_LEAST);
  return word;
}

/* A group on two streams starts after the earlier work of both, and both wait for the group,
 * whichever stream was blocked. */
static void span_streams(ncclComm_t comm) {
  cudaStream_t streams[2] = {new_stream(), new_stream()};
  for (int blocked = 0; blocked < 2; blocked++) {
    int *in = new_sequence(COUNT, 5), *out[2] = {new_sequence(COUNT, -1), new_sequence(COUNT, -1)};
    volatile int *flag = block_stream(streams[blocked]);
    CUDA(cuMemsetD8Async, in, 0, COUNT * sizeof *in, streams[blocked]);
    OK(ncclGroupStart());
    for (int s = 0; s < 2; s++) OK(ncclAllGather(in, out[s], COUNT, ncclInt, comm, streams[s]));
    OK(ncclGroupEnd());
    usleep(20000);
    CHECK(((int (*)())cuda_function("cuStreamQuery"))(streams[1 - blocked]) != 0);
    *flag = 1;
    for (int s = 0; s < 2; s++) CHECK(has_sequence(out[s], COUNT, 0, 0, streams[1 - blocked]));
  }
}

static void use_streams(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm, single_rank;
  int *data = new_sequence(COUNT, 0), on_host = rank + 1, device;
  OK(ncclCommInitRank(&comm, size, id, rank));
  OK(ncclCommCuDevice(comm, &device));
  CHECK(device == 0);

  /* Handles 0 and 1 are the legacy default stream, and 2 is the per-thread default stream. */
  for (long stream = 0; stream <= 2; stream++) {
    OK(ncclAllReduce(data, data, COUNT, ncclInt, ncclSum, comm, (cudaStream_t)stream));
    CHECK(has_sequence(data, COUNT, 0, 2 << stream, (cudaStream_t)stream));
  }
  OK(ncclGroupStart());
  OK(ncclAllReduce(&on_host, &on_host, 1, ncclInt, ncclSum, comm, NULL));
  OK(ncclAllReduce(data, data, COUNT, ncclInt, ncclSum, comm, NULL));
  OK(ncclGroupEnd());
  CHECK(on_host == 3 && has_sequence(data, COUNT, 0, 16, NULL));

  /* A new stream may get the handle of one that was destroyed. */
  for (int round = 0; round < 3; round++) {
    cudaStream_t stream = new_stream();
    OK(ncclAllReduce(data, data, COUNT, ncclInt, ncclSum, comm, stream));
    CHECK(has_sequence(data, COUNT, 0, 32 << round, stream));
    CUDA(cuStreamDestroy_v2, stream);
  }

  OK(ncclCommSplit(comm, rank, 0, &single_rank, NULL));
  if (rank == 0) span_streams(single_rank);
  OK(ncclCommDestroy(single_rank));
  OK(ncclCommDestroy(comm));
}

SCENARIO(streams) { in_processes(SIZE, use_streams); }
