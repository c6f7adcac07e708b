/* The rest of NCCL's symbols. One that is missing would keep a program from loading at all. */
#include <stddef.h>
#include <string.h>

#include "internal.h"

/* In C's calling conventions, a function may ignore the arguments that it is given. */
#define ABSENT(name, what)                                                            \
  ncclResult_t name(void) {                                                           \
    return fail(ncclInvalidUsage, "jccl has no " #name ", which belongs to " what); \
  }                                                                                   \
  WITH_ALIAS(name)

#define DEVICE_API "NCCL's device-side API"
ABSENT(ncclDevCommCreate, DEVICE_API);
ABSENT(ncclDevCommDestroy, DEVICE_API);
ABSENT(ncclGetLsaDevicePointer, DEVICE_API);
ABSENT(ncclGetPeerDevicePointer, DEVICE_API);
ABSENT(ncclGetMultimemDevicePointer, DEVICE_API);
ABSENT(ncclGetLsaMultimemDevicePointer, DEVICE_API);
ABSENT(ncclLsaBarrierCreateRequirement, DEVICE_API);
ABSENT(ncclGinBarrierCreateRequirement, DEVICE_API);
ABSENT(ncclLLA2ACreateRequirement, DEVICE_API);
ABSENT(ncclGinInboxA2ACreateRequirement, DEVICE_API);
ABSENT(ncclGinOutboxCreateRequirement, DEVICE_API);
ABSENT(ncclGetCftDeviceLeInfo, DEVICE_API);
ABSENT(ncclGetMultimemDeviceLeInfo, DEVICE_API);
ABSENT(ncclGetPeerDeviceLeInfo, DEVICE_API);

#define NEWER "a later NCCL than the one that ncclGetVersion reports"
ABSENT(ncclAllGatherConfig, NEWER);
ABSENT(ncclAllReduceConfig, NEWER);
ABSENT(ncclAlltoAllConfig, NEWER);
ABSENT(ncclBroadcastConfig, NEWER);
ABSENT(ncclGatherConfig, NEWER);
ABSENT(ncclReduceConfig, NEWER);
ABSENT(ncclReduceScatterConfig, NEWER);
ABSENT(ncclScatterConfig, NEWER);
ABSENT(ncclSetEncryption, NEWER);

#define ONE_SIDED "one-sided transfers; use ncclSend and ncclRecv"
ABSENT(ncclPutSignal, ONE_SIDED);
ABSENT(ncclSignal, ONE_SIDED);
ABSENT(ncclWaitSignal, ONE_SIDED);

#define SUSPENSION "the suspension of a communicator's memory"
ABSENT(ncclCommSuspend, SUSPENSION);
ABSENT(ncclCommResume, SUSPENSION);
ABSENT(ncclCommMemStats, SUSPENSION);

#define PARAMETERS "NCCL's table of settings; run jccl env"
ABSENT(ncclParamBind, PARAMETERS);
ABSENT(ncclParamGet, PARAMETERS);
ABSENT(ncclParamGetI8, PARAMETERS);
ABSENT(ncclParamGetI16, PARAMETERS);
ABSENT(ncclParamGetI32, PARAMETERS);
ABSENT(ncclParamGetI64, PARAMETERS);
ABSENT(ncclParamGetU8, PARAMETERS);
ABSENT(ncclParamGetU16, PARAMETERS);
ABSENT(ncclParamGetU32, PARAMETERS);
ABSENT(ncclParamGetU64, PARAMETERS);
ABSENT(ncclParamGetStr, PARAMETERS);
ABSENT(ncclParamGetParameter, PARAMETERS);
ABSENT(ncclParamGetAllParameterKeys, PARAMETERS);
ABSENT(ncclParamDumpAll, PARAMETERS);
ABSENT(ncclResetDebugInit, PARAMETERS);
ABSENT(ncclResetDebugInitInternal, PARAMETERS);

/* Programs ask the following whether they may use the device-side API, and these have no error to
 * return. The answer is that no rank's kernels can reach another rank. */

struct properties {
  size_t size;
  unsigned int magic, version;
  int rank, nranks, device, nvml_device;
  char capabilities[];
};

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, struct properties *out) {
  if (out == NULL || out->magic != NCCL_API_MAGIC || out->size < sizeof *out) {
    return fail(ncclInvalidArgument, "the properties must start as NCCL_COMM_PROPERTIES_INITIALIZER");
  }
  memset(out->capabilities, 0, out->size - offsetof(struct properties, capabilities));
  out->nvml_device = -1;
  ncclResult_t result = ncclCommUserRank(comm, &out->rank);
  if (result == ncclSuccess) result = ncclCommCount(comm, &out->nranks);
  return result == ncclSuccess ? ncclCommCuDevice(comm, &out->device) : result;
}
WITH_ALIAS(ncclCommQueryProperties);

struct team {
  int nranks, rank, stride;
};

struct team ncclTeamWorld(ncclComm_t comm) {
  struct team all = {.stride = 1};
  ncclCommCount(comm, &all.nranks);
  ncclCommUserRank(comm, &all.rank);
  return all;
}

struct team ncclTeamRail(ncclComm_t comm) { return ncclTeamWorld(comm); }

struct team ncclTeamLsa(void) { return (struct team){.nranks = 1, .rank = 0, .stride = 1}; }

struct team ncclTeamCft(void) { return ncclTeamLsa(); }

struct team ncclTeamCftMultimem(void) { return ncclTeamLsa(); }

int ncclTeamRankToWorld(ncclComm_t comm, struct team team, int rank) {
  return ncclTeamWorld(comm).rank + (rank - team.rank) * team.stride;
}

int ncclTeamRankToLsa(ncclComm_t comm, struct team team, int rank) {
  (void)comm;
  return (rank - team.rank) * team.stride;
}

int ncclLLA2ACalcSlots(void) { return 0; }
