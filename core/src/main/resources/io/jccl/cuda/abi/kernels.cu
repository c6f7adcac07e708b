// All of jccl's kernels are in one module, which is loaded before any of them runs. Loading another
// module later would wait for running kernels, which may be waiting for this thread. So types and
// ops are chosen at run time.
#include "collectives.cuh"
#include "fused.cuh"
#include "packet_program.cuh"
#include "run_program.cuh"
#include "self_test.cuh"
#include "stream_wait.cuh"
#include "transfers.cuh"

struct CopyProgramArgs {
  u32* target;
  const u32* source;
  u64 words;
};

// Copies a program from host memory. A copy engine is not used, because it might have to wait for
// another rank's stream.
KERNEL copyProgram(const __grid_constant__ CopyProgramArgs copy) {
  loadWords(copy.target, copy.source, copy.words);
}

struct NewEndpoint {
  FifoConfig config;
  FifoEndpoint* address;
  u32 index;
};

struct AddEndpointsLaunch {
  DeviceComm* comm;
  NewEndpoint endpoints[NEW_ENDPOINTS];
};

// Each block sets up one endpoint in memory that is not zeroed, and enters it in the rank's table.
// A graph repeats this launch, and must then leave the endpoint as it is.
KERNEL addEndpoints(const __grid_constant__ AddEndpointsLaunch launch) {
  const NewEndpoint& added = launch.endpoints[blockIdx.x];
  FifoEndpoint*& entry = launch.comm->endpoints[added.index];
  if (!__syncthreads_and(entry == nullptr)) return;
  for (u32 i = threadIdx.x; i < sizeof(FifoEndpoint) / 4; i += blockDim.x) {
    ((u32*)added.address)[i] = i < sizeof(FifoConfig) / 4 ? ((const u32*)&added.config)[i] : 0;
  }
  if (threadIdx.x == 0) entry = added.address;
}

struct GuardArgs {
  volatile KernelStatus* status;
  const volatile u64* abort;
  u64 sequence;
  volatile u64* hasEnded;
};

// Holds a stream on behalf of a call that ran on another stream, or never ran, unless that call has
// succeeded.
KERNEL guard(const __grid_constant__ GuardArgs guard) {
  bool hasFinished = guard.status->finished >= guard.sequence;
  u64 failed = guard.status->failed;
  if (!hasFinished || (failed != 0 && failed <= guard.sequence))
    holdStream(guard.status, guard.abort);
  *guard.hasEnded = true;
}

struct ProbeArgs {
  u64* target;
  u64 word;
};

// Writes a word to memory that a peer has shared. The peer then checks whether it has arrived.
KERNEL probe(const __grid_constant__ ProbeArgs probe) {
  *probe.target = probe.word;
  __threadfence_system();
}

// KernelSource.java generates this file, which asserts that Java lays out each struct alike.
#include "layouts.cuh"
