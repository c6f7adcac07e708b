// A GPU gives its time to one process at a time, and a kernel that spins keeps it for milliseconds.
// So where processes share a GPU, the host launches each step of a call by itself, after this
// kernel and a stream wait on the flags that it arms.
#pragma once
#include "fifo.cuh"

struct StreamWaitLaunch {
  DeviceComm* comm;
  CallInfo call;
  u32 furtherSends;     // how many messages after the next one the step sends on each FIFO
  u32 furtherReceives;  // the same for the messages that it receives
  u32 endpointCount;
  u32 endpoints[MAX_STEP_FIFOS];  // those that send are odd
};

KERNEL armStreamWait(const __grid_constant__ StreamWaitLaunch launch) {
  DeviceComm* comm = launch.comm;
  bool isAborted = comm->failed || *comm->abort;
  int awaited = -1;
  for (u32 i = threadIdx.x; i < launch.endpointCount; i += 32) {
    bool sends = launch.endpoints[i] % 2;
    FifoEndpoint* end = comm->endpoints[launch.endpoints[i]];
    FifoCursor fifo(end, &end->config, sends, 0, 1);
    fifo.begin();
    if (!fifo.arm(sends ? launch.furtherSends : launch.furtherReceives, isAborted)) {
      awaited = fifo.peerRank();
    }
  }
  if (!allLanes(awaited < 0)) reportStall(launch.call, awaited);
}
