/* Scenarios for collectives, sends and receives, alone and in groups. */
#include "check.h"

enum { PART = 1001, BASE = 100000 };

/* Rank r's element i is BASE * r + i. */
static void every_collective(ncclComm_t comm, int rank, int size) {
  cudaStream_t stream = new_stream();
  int *in = new_sequence(size * PART, BASE * rank), *out = new_sequence(size * PART, -1);
  int *in_place = new_sequence(size * PART, BASE * rank);
  int last = size - 1, total = BASE * size * last / 2;

  OK(ncclAllReduce(in, out, PART, ncclInt, ncclSum, comm, stream));
  CHECK(has_sequence(out, PART, total, size, stream));
  OK(ncclAllReduce(in, out, PART, ncclInt, ncclMax, comm, stream));
  CHECK(has_sequence(out, PART, BASE * last, 1, stream));
  OK(ncclAllReduce(in, out, PART, ncclInt, ncclMin, comm, stream));
  CHECK(has_sequence(out, PART, 0, 1, stream));
  OK(ncclAllReduce(in, out, PART, ncclInt, ncclAvg, comm, stream));
  CHECK(has_sequence(out, PART, total / size, 1, stream));
  OK(ncclReduce(in, rank == last ? out : NULL, PART, ncclInt, ncclSum, last, comm, stream));
  CHECK(rank != last || has_sequence(out, PART, total, size, stream));
  OK(ncclReduceScatter(in, out, PART, ncclInt, ncclSum, comm, stream));
  CHECK(has_sequence(out, PART, total + size * rank * PART, size, stream));
  OK(ncclBroadcast(rank == last ? in : NULL, out, PART, ncclInt, last, comm, stream));
  CHECK(has_sequence(out, PART, BASE * last, 1, stream));
  OK(ncclScatter(rank == 0 ? in : NULL, out, PART, ncclInt, 0, comm, stream));
  CHECK(has_sequence(out, PART, rank * PART, 1, stream));
  OK(ncclGather(in, rank == 0 ? out : NULL, PART, ncclInt, 0, comm, stream));
  for (int r = 0; rank == 0 && r < size; r++) {
    CHECK(has_sequence(out + r * PART, PART, BASE * r, 1, stream));
  }
  OK(ncclAlltoAll(in, out, PART, ncclInt, comm, stream));
  for (int r = 0; r < size; r++) {
    CHECK(has_sequence(out + r * PART, PART, BASE * r + rank * PART, 1, stream));
  }
  OK(ncclAllGather(in_place + rank * PART, in_place, PART, ncclInt, comm, stream));
  for (int r = 0; r < size; r++) {
    CHECK(has_sequence(in_place + r * PART, PART, (BASE + PART) * r, 1, stream));
  }
  OK(ncclAlltoAll(out, out, PART, ncclInt, comm, stream)); /* in place: the result is undefined */

  int previous = (rank + last) % size;
  OK(ncclGroupStart());
  OK(ncclSend(in, PART, ncclInt, (rank + 1) % size, comm, stream));
  OK(ncclSend(NULL, 0, ncclInt, (rank + 1) % size, comm, stream));
  OK(ncclRecv(out, PART, ncclInt, previous, comm, stream));
  OK(ncclRecv(NULL, 0, ncclInt, previous, comm, stream));
  OK(ncclGroupEnd());
  CHECK(has_sequence(out, PART, BASE * previous, 1, stream));
  OK(ncclGroupStart()); /* the result is undefined here too, but nccl-tests times both cases */
  OK(ncclSend(out, PART, ncclInt, (rank + 1) % size, comm, stream));
  OK(ncclRecv(out, PART, ncclInt, previous, comm, stream));
  OK(ncclGroupEnd());

  if (rank == 0) OK(ncclAllReduce(NULL, NULL, 0, ncclInt, ncclSum, comm, stream)); /* is dropped */
  OK(ncclBcast(in, PART, ncclInt, 0, comm, stream));
  CHECK(has_sequence(in, PART, 0, 1, stream));
}

/* The bit patterns of 1, 2 and 3 in each type. */
static const struct {
  size_t bytes;
  uint64_t one, two, three;
} TYPES[ncclNumTypes] = {
    [ncclInt8] = {1, 1, 2, 3},
    [ncclUint8] = {1, 1, 2, 3},
    [ncclInt32] = {4, 1, 2, 3},
    [ncclUint32] = {4, 1, 2, 3},
    [ncclInt64] = {8, 1, 2, 3},
    [ncclUint64] = {8, 1, 2, 3},
    [ncclFloat16] = {2, 0x3c00, 0x4000, 0x4200},
    [ncclFloat32] = {4, 0x3f800000, 0x40000000, 0x40400000},
    [ncclFloat64] = {8, 0x3ff0000000000000, 0x4000000000000000, 0x4008000000000000},
    [ncclBfloat16] = {2, 0x3f80, 0x4000, 0x4040},
    [ncclFloat8e4m3] = {1, 0x38, 0x40, 0x44},
    [ncclFloat8e5m2] = {1, 0x3c, 0x40, 0x42},
};

/* Two ranks compute 1 * 1 + 2 * 1 as a pre-multiplied sum, with a scalar of either residence. */
static void every_type(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, size, id, rank));
  cudaStream_t stream = new_stream();
  int *data = new_sequence(2, 0), *scalar = new_sequence(2, 0);
  for (ncclDataType_t type = 0; type < ncclNumTypes; type++) {
    for (ncclScalarResidence_t residence = 0; residence < 2; residence++) {
      uint64_t factor = rank == 0 ? TYPES[type].one : TYPES[type].two, result = 0;
      ncclRedOp_t op;
      void *scalar_address = residence == ncclScalarDevice ? (void *)scalar : &factor;
      OK(ncclRedOpCreatePreMulSum(&op, scalar_address, type, residence, comm));
      upload(scalar, &factor, sizeof factor); /* a device scalar is read only when the call runs */
      upload(data, &TYPES[type].one, sizeof result);
      factor = 0;
      OK(ncclGroupStart());
      OK(ncclAllReduce(data, data, 1, type, op, comm, stream));
      OK(ncclRedOpDestroy(op, comm));
      OK(ncclGroupEnd());
      download(&result, data, TYPES[type].bytes, stream);
      CHECK(result == TYPES[type].three);
    }
  }
  OK(ncclCommDestroy(comm));
}

SCENARIO(types) { in_threads(2, every_type); }

static void run_collectives(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, size, id, rank));
  every_collective(comm, rank, size);
  OK(ncclCommFinalize(comm));
  OK(await_ready(comm));
  OK(ncclCommDestroy(comm));
}

SCENARIO(threads) {
  in_threads(1, run_collectives);
  in_threads(3, run_collectives);
}

SCENARIO(processes) { in_processes(2, run_collectives); }

/* One thread creates three ranks of two communicators, and makes all their calls in nested
 * groups. */
SCENARIO(one_thread) {
  enum { SIZE = 3 };
  ncclComm_t first[SIZE], second[SIZE];
  cudaStream_t streams[SIZE][2];
  int *sums[SIZE], *maxima[SIZE], *copies[SIZE];
  ncclUniqueId id;
  OK(ncclCommInitAll(first, SIZE, (int[SIZE]){0}));
  OK(ncclGetUniqueId(&id));
  OK(ncclGroupStart());
  for (int r = 0; r < SIZE; r++) OK(ncclCommInitRank(&second[r], SIZE, id, r));
  OK(ncclGroupEnd());
  for (int r = 0; r < SIZE; r++) {
    sums[r] = new_sequence(PART, r);
    maxima[r] = new_sequence(PART, r);
    copies[r] = new_sequence(PART, r);
    streams[r][0] = new_stream(), streams[r][1] = new_stream();
  }

  OK(ncclGroupStart());
  for (int r = 0; r < SIZE; r++) {
    OK(ncclGroupStart());
    OK(ncclAllReduce(sums[r], sums[r], PART, ncclInt, ncclSum, first[r], streams[r][0]));
    OK(ncclAllReduce(maxima[r], maxima[r], PART, ncclInt, ncclMax, second[r], streams[r][0]));
    OK(ncclBcast(copies[r], PART, ncclInt, 1, first[r], streams[r][1]));
    OK(ncclGroupEnd());
    CHECK(has_sequence(sums[r], PART, r, 1, streams[r][0]));
  }
  OK(ncclGroupEnd());

  for (int r = 0; r < SIZE; r++) {
    CHECK(has_sequence(copies[r], PART, 1, 1, streams[r][1]));
    CHECK(has_sequence(sums[r], PART, 3, SIZE, streams[r][0]));
    CHECK(has_sequence(maxima[r], PART, 2, 1, streams[r][0]));
  }
  for (int r = 0; r < SIZE; r++) {
    OK(ncclCommDestroy(first[r]));
    OK(ncclCommDestroy(second[r]));
  }
}

/* A freed address may be allocated again, and must then refer to the new memory. */
static void use_mem_alloc(int rank, int size, ncclUniqueId id) {
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, size, id, rank));
  cudaStream_t stream = new_stream();
  for (int round = 0; round < 3; round++) {
    int values[PART], *memory;
    void *handle, *found;
    ncclWindow_t window;
    for (int i = 0; i < PART; i++) values[i] = round + i;
    OK(ncclMemAlloc((void **)&memory, sizeof values));
    CHECK((uintptr_t)memory % NCCL_WIN_REQUIRED_ALIGNMENT == 0);
    OK(ncclCommRegister(comm, memory, sizeof values, &handle));
    OK(ncclCommWindowRegister(comm, memory, sizeof values, &window, NCCL_WIN_COLL_SYMMETRIC));
    OK(ncclWinGetUserPtr(comm, window, &found));
    CHECK(found == memory);
    upload(memory, values, sizeof values);
    OK(ncclAllReduce(memory, memory, PART, ncclInt, ncclSum, comm, stream));
    CHECK(has_sequence(memory, PART, size * round, size, stream));
    OK(ncclCommWindowDeregister(comm, window));
    OK(ncclCommDeregister(comm, handle));
    RETURNS(ncclInvalidUsage, ncclCommDeregister(comm, handle));
    OK(ncclMemFree(memory));
    RETURNS(ncclInvalidArgument, ncclMemFree(memory));
  }
  OK(ncclCommDestroy(comm));
}

SCENARIO(mem_alloc) { in_processes(2, use_mem_alloc); }
