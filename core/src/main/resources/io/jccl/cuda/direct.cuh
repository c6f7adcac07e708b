// Direct collectives among ranks that are threads, which access each other's buffers in place.
//
//   oneShot  Each rank stages its input, then makes its own output from everyone's: one wait.
//   twoShot  All ranks share the work on all buffers: two waits, and each byte is read and written
//            once, which is the least possible.
//   fused    One launch does the work of all ranks of a GPU, once all have made the call.
//
// All three reduce in rank order, and so give the same bits.
#pragma once
#include "peer_barrier.cuh"

template <int CALLS>
struct DirectLaunch {
  DeviceComm* comm;
  u64 count;
  KernelCallArgs calls[CALLS];
};

struct FusedLaunch {
  DeviceComm* comm;
  u64 count;
  KernelCallArgs call;
  Buffers buffers[MAX_RANKS];
};

// A range of consecutive ranks.
struct Ranks {
  int first;
  int count;
};

// Does one warp's share of filling the outputs of some ranks. The work is divided into operations,
// one for each pair of an input part and an output part, and warps take them round-robin.
__forceinline__ void fillOutputs(const KernelCallArgs& call, const Buffers* all, int ranks,
                                 Ranks outputs, u32 warp, u32 warps) {
  if (call.flags & FLAG_TO_ROOT) {
    if (u32(call.root - outputs.first) >= u32(outputs.count)) return;
    outputs = {call.root, 1};
  }
  Ranks inputs = call.flags & FLAG_FROM_ROOT ? Ranks{call.root, 1} : Ranks{0, ranks};
  bool scatters = call.flags & FLAG_SCATTERS;
  bool gathers = call.flags & FLAG_GATHERS;
  u32 columns = scatters ? outputs.count : 1;
  u32 operations = columns * (gathers ? ranks : 1);
#pragma unroll 1
  for (u32 operation = warp % operations; operation < operations; operation += warps) {
    int to = outputs.first + operation % columns;
    int from = inputs.first + operation / columns;
    u32 sharers = warps < operations ? 1 : (warps - operation + operations - 1) / operations;
    reduceCopy({call.arithmetic,
                call.bytes,
                {all + from, gathers ? 1 : inputs.count, scatters ? to * call.bytes : 0},
                {all + to, scatters ? 1 : outputs.count, gathers ? from * call.bytes : 0},
                warp / operations * 32 + threadIdx.x % 32,
                sharers * 32});
  }
}

// Copies up to ONE_SHOT_BYTES. All loads come first, so that they are in flight together.
void stage(const char* source, char* target, u32 bytes) {
  constexpr u32 HELD = ONE_SHOT_BYTES / THREADS;
#pragma unroll 1
  for (u32 first = threadIdx.x; first < bytes; first += HELD * blockDim.x) {
    char held[HELD] = {};
#pragma unroll
    for (u32 i = 0, at = first; i < HELD; i++, at += blockDim.x) {
      if (at < bytes) held[i] = source[at];
    }
#pragma unroll
    for (u32 i = 0, at = first; i < HELD; i++, at += blockDim.x) {
      if (at < bytes) target[at] = held[i];
    }
  }
}

// One block runs the small calls of a group, one after another.
KERNEL oneShot(const __grid_constant__ DirectLaunch<ONE_SHOT_CALLS> launch) {
  __shared__ Buffers all[MAX_RANKS];
  int rank = launch.comm->rank;
  int ranks = launch.comm->ranks;
  awaitKernelAhead();
#pragma unroll 1
  for (u32 i = 0; i < launch.count; i++) {
    const KernelCallArgs& call = launch.calls[i];
    PeerBarrier barrier(launch.comm, call);
    Buffers own = call.ownBuffers();

    // The copy lets this rank go on without waiting for its readers. After a failure they may lag.
    char* staged = barrier.stagingArea() + u64(own.send) % 16;
    if (barrier.wasHealthy() && own.send != nullptr) {
      stage(own.send, staged, call.bytes * (call.flags & FLAG_SCATTERS ? ranks : 1));
    }
    bool healthy = __syncthreads_and(barrier.wasHealthy());

    own.send = staged;
    bool entered = __syncthreads_or(inFirstWarp() && barrier.enter(own, all, healthy));
    if (i + 1 == launch.count) startKernelBehind();
    if (entered) fillOutputs(call, all, ranks, {rank, 1}, threadIdx.x / 32, blockDim.x / 32);
    __syncthreads();
    if (inFirstWarp()) {
      barrier.advance();
      barrier.fence();
      if (!entered) barrier.leave(false);  // A peer that made a longer call waits for this.
      barrier.end(entered);
    }
    if (i + 1 < launch.count) __syncthreads();
  }
}

// All ranks launch the same number of blocks, of the same size.
KERNEL twoShot(const __grid_constant__ DirectLaunch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const KernelCallArgs& call = launch.calls[0];
  int ranks = launch.comm->ranks;
  u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * ranks + launch.comm->rank;
  bool spansGpus = launch.comm->spansGpus;
  awaitKernelAhead();
  PeerBarrier barrier(launch.comm, call);

  bool entered = __syncthreads_or(inFirstWarp() &&
                                  barrier.enter(call.ownBuffers(), all, barrier.wasHealthy()));
  if (entered) {
    startKernelBehind();
    fillOutputs(call, all, ranks, {0, ranks}, warp, gridDim.x * (blockDim.x / 32) * ranks);
  }
  __syncthreads();
  if (inFirstWarp() && isLastBlock(launch.comm, spansGpus)) {
    barrier.advance();
    barrier.leave(entered);
    barrier.end(!barrier.hasFailed());
  }
}

// Does the waiting of a large twoShot, just before it, in one warp. Blocks that waited on every
// multiprocessor could keep out the very kernel that produces a peer's input.
KERNEL waitForPeers(const __grid_constant__ DirectLaunch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const KernelCallArgs& call = launch.calls[0];
  awaitKernelAhead();
  PeerBarrier barrier(launch.comm, call);
  if (barrier.enter(call.ownBuffers(), all, barrier.wasHealthy())) barrier.markPosted();
}

// Runs on rank 0's device comm, on a stream that has waited for all separately launched calls.
KERNEL fused(const __grid_constant__ FusedLaunch launch) {
  __shared__ Buffers all[MAX_RANKS];
  __shared__ volatile KernelStatus* statuses[MAX_RANKS];
  const KernelCallArgs& call = launch.call;
  DeviceComm* comm = launch.comm;
  int ranks = launch.count;
  if (threadIdx.x < ranks) {
    all[threadIdx.x] = launch.buffers[threadIdx.x];
    statuses[threadIdx.x] = comm->peers[threadIdx.x]->statuses;
  }
  bool healthy = __syncthreads_and(threadIdx.x != 0 || !comm->failed);
  awaitKernelAhead();
  startKernelBehind();

  u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (healthy) {
    fillOutputs(call, all, ranks, {0, ranks}, warp, gridDim.x * (blockDim.x / 32));
  } else if (threadIdx.x < ranks) {
    // Each block reports for itself, since the last may have looked before the failure.
    recordFailure(statuses[threadIdx.x], call.sequence);
  }
  __syncthreads();
  if (inFirstWarp() && isLastBlock(comm, false) && threadIdx.x < ranks) {
    statuses[threadIdx.x]->finished = call.sequence;
  }
}
