// Times a collective through NCCL's C interface as jccl perf times jccl, and checks every element.
// All ranks share GPU 0. Under `jccl exec` the same program times jccl's libnccl.so.2.
// usage: nccl_perf COLLECTIVE -g RANKS -b BYTES -e BYTES [-f N] [-n N] [-N N] [-w 0] [-G N] [-d TYPE] [-W] [-F]
// -W registers the buffers as symmetric windows. -F makes the ranks processes instead of threads.
// The program also prints what init and a first call cost: "@ init_ms" and, for a rank, "@ gpu_mb".
#define _GNU_SOURCE
#include <cuda.h>
#include <nccl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sweep.h"

#define CHECK(expression)                                                          \
  do {                                                                             \
    int status = (expression);                                                     \
    if (status) {                                                                  \
      fprintf(stderr, "line %d: %s returned %d\n", __LINE__, #expression, status); \
      _Exit(1);                                                                    \
    }                                                                              \
  } while (0)

// Inputs repeat with a prime period. They are so small that all ranks' sum is exact in bfloat16.
enum { MAX_RANKS = 16, PERIOD = 251, INPUT_LIMIT = 16, CHUNK_PERIODS = 1024 };

struct Rank {
  int rank;
  ncclComm_t comm;
  CUstream stream;
  char *send, *recv;
};

// This memory is common to all ranks, whether they are threads or processes.
static struct {
  ncclUniqueId id;
  atomic_long arrivals;
  double values[MAX_RANKS];
} *shared;

static void await_all_ranks(void) {
  long all = (shared->arrivals++ / options.ranks + 1) * options.ranks;
  while (shared->arrivals < all) sched_yield();
}

static double max_over_ranks(Rank *rank, double value) {
  shared->values[rank->rank] = value;
  await_all_ranks();
  for (int peer = 0; peer < options.ranks; peer++) {
    if (shared->values[peer] > value) value = shared->values[peer];
  }
  await_all_ranks();
  return value;
}

static int previous(const Rank *rank) { return (rank->rank + options.ranks - 1) % options.ranks; }

static void call(Rank *rank, const Shape *shape, size_t offset) {
  ncclDataType_t type = options.element_bytes == 2 ? ncclBfloat16 : ncclFloat32;
  char *send = rank->send + offset, *recv = rank->recv + offset;
  size_t count = shape->count;
  ncclComm_t comm = rank->comm;
  cudaStream_t stream = rank->stream;
  switch (options.collective) {
    case ALL_REDUCE: CHECK(ncclAllReduce(send, recv, count, type, ncclSum, comm, stream)); break;
    case BROADCAST: CHECK(ncclBroadcast(send, recv, count, type, 0, comm, stream)); break;
    case ALL_GATHER: CHECK(ncclAllGather(send, recv, count, type, comm, stream)); break;
    case REDUCE_SCATTER: CHECK(ncclReduceScatter(send, recv, count, type, ncclSum, comm, stream)); break;
    case ALLTOALL: CHECK(ncclAlltoAll(send, recv, count, type, comm, stream)); break;
    case SENDRECV:
      CHECK(ncclGroupStart());
      CHECK(ncclSend(send, count, type, (rank->rank + 1) % options.ranks, comm, stream));
      CHECK(ncclRecv(recv, count, type, previous(rank), comm, stream));
      CHECK(ncclGroupEnd());
      break;
  }
}

static void synchronize(Rank *rank) { CHECK(cuStreamSynchronize(rank->stream)); }

// The barriers keep the making and freeing of a graph apart from peers' waiting kernels.
static double time_graph(Rank *rank, const Shape *shape) {
  CUgraph graph;
  CUgraphExec executable;
  barrier(rank);
  CHECK(cuStreamBeginCapture(rank->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  make_calls(rank, shape, options.iterations);
  CHECK(cuStreamEndCapture(rank->stream, &graph));
  CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(cuGraphDestroy(graph));
  barrier(rank);
  double start = now();
  for (int i = 0; i < options.graph_launches; i++) CHECK(cuGraphLaunch(executable, rank->stream));
  synchronize(rank);
  double seconds = now() - start;
  barrier(rank);
  CHECK(cuGraphExecDestroy(executable));
  return seconds / options.iterations / options.graph_launches;
}

static double measure(Rank *rank, const Shape *shape) {
  return options.graph_launches ? time_graph(rank, shape) : time_calls(rank, shape);
}

// Returns a chunk of the sum of some ranks' inputs, from an element on. The caller frees it.
static char *sum_of_inputs(int first_rank, int ranks, size_t start) {
  size_t width = options.element_bytes;
  char *chunk = malloc(CHUNK_PERIODS * PERIOD * width);
  CHECK(!chunk);
  for (size_t i = 0; i < PERIOD; i++) {
    float sum = 0;
    for (int rank = first_rank; rank < first_rank + ranks; rank++) sum += (start + i + rank) % PERIOD % INPUT_LIMIT;
    memcpy(chunk + i * width, (char *)&sum + sizeof sum - width, width);  // bfloat16 is a float's top half.
  }
  for (int i = 1; i < CHUNK_PERIODS; i++) memcpy(chunk + i * PERIOD * width, chunk, PERIOD * width);
  return chunk;
}

static size_t chunk_bytes(size_t bytes_left) { return clamp(bytes_left, CHUNK_PERIODS * PERIOD * options.element_bytes); }

static void fill_input(Rank *rank) {
  char *chunk = sum_of_inputs(rank->rank, 1, 0);
  for (size_t done = 0, length; done < options.max_bytes; done += length) {
    length = chunk_bytes(options.max_bytes - done);
    CHECK(cuMemcpyHtoD((CUdeviceptr)rank->send + done, chunk, length));
  }
  CHECK(cuCtxSynchronize());
  free(chunk);
}

// Compares one part of the output with a chunk from sum_of_inputs, which it frees.
static void expect(Rank *rank, const Shape *shape, int part, char *expected) {
  size_t bytes = shape->count * options.element_bytes;
  char *actual = malloc(chunk_bytes(bytes));
  CHECK(!actual);
  for (size_t done = 0, length; done < bytes; done += length) {
    length = chunk_bytes(bytes - done);
    CHECK(cuMemcpyDtoH(actual, (CUdeviceptr)rank->recv + part * bytes + done, length));
    bool result_is_wrong = memcmp(actual, expected, length);
    CHECK(result_is_wrong);
  }
  free(actual);
  free(expected);
}

// The barriers are there because a copy can wait for a peer's kernel, which would wait for ours.
static void check_result(Rank *rank, const Shape *shape) {
  CHECK(cuMemsetD8Async((CUdeviceptr)rank->recv, 0xff, shape->bytes, rank->stream));
  synchronize(rank);
  barrier(rank);
  call_once(rank, shape);
  barrier(rank);
  size_t own_part = rank->rank * shape->count;
  switch (options.collective) {
    case ALL_REDUCE: expect(rank, shape, 0, sum_of_inputs(0, options.ranks, 0)); break;
    case BROADCAST: expect(rank, shape, 0, sum_of_inputs(0, 1, 0)); break;
    case REDUCE_SCATTER: expect(rank, shape, 0, sum_of_inputs(0, options.ranks, own_part)); break;
    case SENDRECV: expect(rank, shape, 0, sum_of_inputs(previous(rank), 1, 0)); break;
    case ALL_GATHER:
    case ALLTOALL:
      for (int peer = 0; peer < options.ranks; peer++) {
        expect(rank, shape, peer, sum_of_inputs(peer, 1, options.collective == ALLTOALL ? own_part : 0));
      }
  }
}

static char *allocate(void) {
  CUdeviceptr address;
  CHECK(options.symmetric_windows ? (int)ncclMemAlloc((void **)&address, options.max_bytes)
                                  : (int)cuMemAlloc(&address, options.max_bytes));
  return (char *)address;
}

// Ranks take turns, since streams that are first used at once can get the same hardware queue.
static void prepare_buffers(Rank *rank) {
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  for (int turn = 0; turn < options.ranks; turn++) {
    if (turn == rank->rank) {
      CHECK(cuStreamCreate(&rank->stream, CU_STREAM_NON_BLOCKING));
      rank->send = allocate();
      rank->recv = allocate();
      CHECK(cuMemsetD8Async((CUdeviceptr)rank->recv, 0, options.max_bytes, rank->stream));
      fill_input(rank);
    }
    barrier(rank);
  }
}

static double free_megabytes(void) {
  size_t available, total;
  CHECK(cuMemGetInfo(&available, &total));
  return available / 1048576.0;
}

// NCCL connects lazily, so the cost of init includes a first call.
static void init(Rank *rank) {
  double free_before = free_megabytes(), start = now();
  if (rank->rank == 0) CHECK(ncclGetUniqueId(&shared->id));
  barrier(rank);
  CHECK(ncclCommInitRank(&rank->comm, options.ranks, shared->id, rank->rank));
  if (options.symmetric_windows) {
    ncclWindow_t window;
    CHECK(ncclCommWindowRegister(rank->comm, rank->send, options.max_bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
    CHECK(ncclCommWindowRegister(rank->comm, rank->recv, options.max_bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
  }
  barrier(rank);
  Shape shape = shape_of(options.max_bytes);
  call_once(rank, &shape);
  double seconds = max_over_ranks(rank, now() - start);
  if (rank->rank == 0) {
    printf("@ init_ms %.1f\n@ gpu_mb %.1f\n", seconds * 1e3, (free_before - free_megabytes()) / options.ranks);
  }
  barrier(rank);
}

static void *run_rank(void *number) {
  Rank rank = {.rank = (long)number};
  prepare_buffers(&rank);
  init(&rank);
  run_sweep(&rank, rank.rank == 0);
  for (size_t bytes = options.min_bytes; bytes <= options.max_bytes; bytes *= options.factor) {
    Shape shape = shape_of(bytes);
    if (shape.count) check_result(&rank, &shape);
  }
  barrier(&rank);
  CHECK(ncclCommDestroy(rank.comm));
  return NULL;
}

static void run_threads(void) {
  pthread_t threads[MAX_RANKS];
  for (long rank = 0; rank < options.ranks; rank++) CHECK(pthread_create(&threads[rank], NULL, run_rank, (void *)rank));
  for (int rank = 0; rank < options.ranks; rank++) CHECK(pthread_join(threads[rank], NULL));
}

// When one rank fails the parent exits, which kills the others.
static void run_processes(void) {
  for (long rank = 0; rank < options.ranks; rank++) {
    pid_t child = fork();
    CHECK(child < 0);
    if (child == 0) {
      CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL));
      run_rank((void *)rank);
      exit(0);
    }
  }
  for (int rank_status; wait(&rank_status) > 0;) CHECK(rank_status);
}

int main(int argc, char **argv) {
  parse_options(argc, argv);
  if (options.in_place) errx(2, "this program times only calls that are out of place");
  if (options.ranks < 1 || options.ranks > MAX_RANKS) errx(2, "-g must be from 1 to %d", MAX_RANKS);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(shared == MAP_FAILED);
  if (options.processes) run_processes();
  else run_threads();
}
