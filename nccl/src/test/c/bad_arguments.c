/* Scenarios for bad arguments. Each gets NCCL's result code and a message that names it, and leaves
 * the communicator usable. */
#include "check.h"

#define REFUSED(text, call) (RETURNS(ncclInvalidArgument, call), LAST_ERROR_HAS(text))
#define MISUSED(text, call) (RETURNS(ncclInvalidUsage, call), LAST_ERROR_HAS(text))

ncclResult_t ncclDevCommCreate(ncclComm_t comm, void *requirements, void *out);

static void bad_inits(void) {
  ncclComm_t comm;
  ncclUniqueId id, blank = {{0}};
  REFUSED("version", ncclGetVersion(NULL));
  REFUSED("id is NULL", ncclGetUniqueId(NULL));
  OK(ncclGetUniqueId(&id));
  REFUSED("comm is NULL", ncclCommInitRank(NULL, 1, id, 0));
  REFUSED("nranks is 0", ncclCommInitRank(&comm, 0, id, 0));
  REFUSED("rank is 1", ncclCommInitRank(&comm, 1, id, 1));
  REFUSED("ncclGetUniqueId", ncclCommInitRank(&comm, 1, blank, 0));
  REFUSED("id is NULL", ncclCommInitRankScalable(&comm, 1, 0, 1, NULL, NULL));
  REFUSED("comms is NULL", ncclCommInitAll(NULL, 1, NULL));
  REFUSED("nranks is -1", ncclCommInitAll(&comm, -1, NULL));
  REFUSED("device is -1", ncclCommInitAll(&comm, 1, (int[]){-1}));

  const ncclConfig_t good = NCCL_CONFIG_INITIALIZER;
  ncclConfig_t config;
#define WITH(...) \
  (config = good, config.__VA_ARGS__, ncclCommInitRankConfig(&comm, 1, id, 0, &config))
  REFUSED("NCCL_CONFIG_INITIALIZER", WITH(magic = 1));
  REFUSED("size 0", WITH(size = 0));
  REFUSED("size -1", WITH(size = -1));
  REFUSED("blocking is 2", WITH(blocking = 2));
  REFUSED("maxCTAs is 0", WITH(maxCTAs = 0));
  REFUSED("splitShare", WITH(splitShare = 5));
  CHECK(comm == NULL);
  OK(WITH(size = 24, config.maxCTAs = 0)); /* an old program's config ends before maxCTAs */
  OK(ncclCommDestroy(comm));
  OK(ncclGetUniqueId(&id));
  OK(WITH(netName = "Pigeon", config.trafficClass = 256)); /* NCCL may have such a plug-in */
  OK(ncclCommDestroy(comm));
}

static void bad_calls(ncclComm_t comm, ncclComm_t other, int *data) {
  ncclComm_t child;
  ncclRedOp_t op;
  void *memory;
  int one = 1;
  REFUSED("comm is NULL", ncclAllReduce(data, data, 1, ncclInt, ncclSum, NULL, NULL));
  REFUSED("never was", ncclAllReduce(data, data, 1, ncclInt, ncclSum, (ncclComm_t)data, NULL));
  REFUSED("sendbuff is NULL", ncclAllReduce(NULL, data, 1, ncclInt, ncclSum, comm, NULL));
  REFUSED("recvbuff is NULL", ncclRecv(NULL, 1, ncclInt, 0, comm, NULL));
  REFUSED("count is -1", ncclAllReduce(data, data, -1, ncclInt, ncclSum, comm, NULL));
  REFUSED("type is 12", ncclAllReduce(data, data, 0, ncclNumTypes, ncclSum, comm, NULL));
  REFUSED("type is -1", ncclBcast(data, 1, -1, 0, comm, NULL));
  REFUSED("op is 5", ncclAllReduce(data, data, 0, ncclInt, ncclNumOps, comm, NULL));
  REFUSED("root is 1", ncclBcast(data, 0, ncclInt, 1, comm, NULL));
  REFUSED("peer is -1", ncclSend(data, 1, ncclInt, -1, comm, NULL));
  REFUSED("overlap", ncclAllReduce(data, data + 1, 2, ncclInt, ncclSum, comm, NULL));
  MISUSED("same group", ncclSend(data, 1, ncclInt, 0, comm, NULL));
  if (on_gpu) {
    int *four_kb = new_sequence(1024, 0);
    REFUSED("has 4092 bytes", ncclBcast(four_kb + 1, 1024, ncclInt, 0, comm, NULL));
    OK(ncclBcast(four_kb + 1, 1023, ncclInt, 0, comm, NULL));
  }

  REFUSED("NULL", ncclCommCount(comm, NULL));
  REFUSED("NULL", ncclCommUserRank(comm, NULL));
  REFUSED("NULL", ncclCommCuDevice(comm, NULL));
  REFUSED("NULL", ncclCommGetAsyncError(comm, NULL));
  REFUSED("NULL", ncclMemAlloc(NULL, 1));
  REFUSED("NULL", ncclCommRegister(comm, data, 4, NULL));
  REFUSED("ncclMemAlloc", ncclMemFree(data));
  CHECK(ncclMemAlloc(&memory, (size_t)1 << 47) != ncclSuccess && memory == NULL);
  REFUSED("color is -2", ncclCommSplit(comm, -2, 0, &child, NULL));
  REFUSED("flags is 9", ncclCommShrink(comm, &one, 1, &child, NULL, 9));
  REFUSED("flags is 1", ncclCommRevoke(comm, 1));
  MISUSED("device-side", ncclDevCommCreate(comm, NULL, NULL));

  REFUSED("scalar is NULL", ncclRedOpCreatePreMulSum(&op, NULL, ncclInt, 1, comm));
  REFUSED("residence is 2", ncclRedOpCreatePreMulSum(&op, &one, ncclInt, 2, comm));
  REFUSED("2^53", ncclRedOpCreatePreMulSum(&op, &(int64_t){INT64_MAX}, ncclInt64, 1, comm));
  OK(ncclRedOpCreatePreMulSum(&op, &one, ncclInt, ncclScalarHostImmediate, comm));
  REFUSED("created for INT32", ncclAllReduce(data, data, 1, ncclFloat, op, comm, NULL));
  REFUSED("this communicator", ncclAllReduce(data, data, 1, ncclInt, op, other, NULL));
  OK(ncclRedOpDestroy(op, comm));
  REFUSED("destroyed", ncclRedOpDestroy(op, comm));
  REFUSED("op is 0", ncclRedOpDestroy(ncclSum, comm));
}

static void bad_groups(ncclComm_t comm, int *data) {
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  MISUSED("ncclGroupStart", ncclGroupEnd());
  OK(ncclGroupStart());
  OK(ncclGroupStart());
  OK(ncclBroadcast(data, data + 1, 1, ncclInt, 0, comm, NULL));
  REFUSED("root", ncclBcast(data, 1, ncclInt, 3, comm, NULL));
  OK(ncclGroupEnd());
  REFUSED("root", ncclGroupEnd());
  OK(ncclGroupStart());
  OK(ncclBroadcast(data, data + 1, 1, ncclInt, 0, comm, NULL));
  MISUSED("discarded", ncclGroupSimulateEnd(&info));
  MISUSED("ncclGroupStart", ncclGroupEnd());
  check_comm(comm, 0, 1);
  CHECK(has_sequence(data, 4, 0, 1, NULL));
}

SCENARIO(bad_arguments) {
  ncclComm_t comm, other;
  int *data = new_sequence(4, 0), size;
  bad_inits();
  OK(ncclCommInitAll(&comm, 1, NULL));
  OK(ncclCommInitAll(&other, 1, NULL));
  bad_calls(comm, other, data);
  bad_groups(comm, data);

  OK(ncclCommFinalize(comm));
  REFUSED("finalized", ncclCommFinalize(comm));
  MISUSED("finalized", ncclBcast(data, 1, ncclInt, 0, comm, NULL));
  OK(ncclCommDestroy(comm));
  OK(ncclCommInitAll(&other, 1, NULL)); /* reuses the slot, but the old handle must stay invalid */
  REFUSED("destroyed", ncclCommDestroy(comm));
  REFUSED("destroyed", ncclCommAbort(comm));
  REFUSED("destroyed", ncclCommCount(comm, &size));
  REFUSED("destroyed", ncclBcast(data, 1, ncclInt, 0, comm, NULL));
  OK(ncclCommDestroy(NULL));
  OK(ncclCommAbort(NULL));
  OK(ncclMemFree(NULL));
  CHECK(strlen(ncclGetErrorString(-1)) > 0);
}

/* A peer does not wait until the time-out for a call that was refused. */
static void refuse_one(int rank, int size, ncclUniqueId id) {
  static volatile bool has_peer_failed;
  ncclComm_t comm;
  int data = 0;
  OK(ncclCommInitRank(&comm, size, id, rank));
  if (rank == 0) {
    RETURNS(ncclRemoteError, ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, comm, NULL));
    LAST_ERROR_HAS("did not make its call");
    has_peer_failed = true;
  } else {
    RETURNS(ncclInvalidArgument, ncclAllReduce(&data, &data, 1, 99, ncclSum, comm, NULL));
  }
  while (!has_peer_failed) usleep(1000);
  OK(ncclCommDestroy(comm));
}

SCENARIO(refused_call) { in_threads(2, refuse_one); }
