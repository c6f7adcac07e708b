// The state that a rank's kernels share, and the functions with which they wait and report to the
// host.
#pragma once
#include "reduce.cuh"

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_SM) void

// Reading host memory costs microseconds, so a wait checks the abort word only this often.
constexpr u64 HOST_CHECK_NANOS = 200000;
constexpr int SPINS_BETWEEN_CLOCKS = 32;
// After an abort, how long a peer may take to finish with this rank's buffers.
constexpr u64 GRACE_NANOS = 2000000000;

// How long a failed call holds its stream, so that the program can learn of the failure.
constexpr u64 HOLD_NANOS = HOLD_SECONDS * 1000000000ull;
constexpr u32 PAUSE_NANOS = 100000;

// How much longer than its time-out a kernel waits, in case the host's watchdog cannot run.
constexpr u64 BACKSTOP_NANOS = 10000000000;

// One rank's call. KernelCallArgs.java writes it, and defines the bits of `flags`.
struct KernelCallArgs {
  u64 sequence;  // 0 if the kernel must not report completion to the host
  u64 signature;
  u64 count;
  u64 bytes;
  Arithmetic arithmetic;
  int root;
  int flags;
  u64 timeoutNanos;
  Buffers buffers;

  // Returns the buffers, with the factor loaded if the caller has left it in GPU memory.
  Buffers ownBuffers() const {
    bool isAddress = flags & FLAG_FACTOR_IN_MEMORY;
    u64 factor = isAddress ? factorAt(arithmetic.type, (void*)buffers.factor) : buffers.factor;
    return {buffers.send, buffers.recv, factor};
  }
};

// The words in host memory through which the kernels of one call queue report to the host.
// KernelStatus.java explains them.
struct alignas(STATUS_BYTES) KernelStatus {
  u64 finished, failed;
  u64 stalledAt, resumedAt, signature, count;
  u64 mismatchedPeer, ownSignature, ownCount, peerSignature, peerCount;
  int awaited[32];
  u64 timeoutNanos, holds;
};

struct alignas(64) RoundHeader {
  u64 round;  // written last, after a fence
  u64 signature;
  u64 count;
  Buffers buffers;
};

// The barrier at which the thread blocks that work on one queue's call wait for each other.
struct GridBarrier {
  u32 arrived;
  u32 generation;
};

struct FifoEndpoint;

// A rank's communicator state, in the memory of its GPU.
struct DeviceComm {
  // Written once, by DeviceCommMemory.java.
  u64 rank;
  u64 ranks;
  u64 spansGpus;
  volatile KernelStatus* statuses;
  volatile u64* abort;  // 0 until the rank fails, and then an ABORT_ state
  FifoEndpoint* endpoints;
  GridBarrier* gridBarriers;
  char* scratch;
  DeviceComm* peers[MAX_RANKS];  // of the ranks that are threads of this process

  // Written by this rank's kernels.
  u64 round;        // the number of direct calls that they have posted and ended
  u64 postedRound;  // the last round that waitForPeers has posted
  u32 blocksDone;
  u32 hasReportedMismatch;

  // Written by every rank. A peer can be one call ahead, so rounds alternate between two headers.
  alignas(128) volatile u64 failed;
  // For each rank, the last round in which it is done with our buffers.
  volatile u64 left[MAX_RANKS];
  volatile RoundHeader roundHeaders[2][MAX_RANKS];

  // Written by this rank's kernels: staging buffers for one-shot inputs, with room to keep their
  // alignment.
  char staged[2][ONE_SHOT_BYTES + 16];
};
static_assert(sizeof(DeviceComm) <= DEVICE_COMM_BYTES, "Java allocates too little for it");

bool allLanes(bool condition) { return __all_sync(~0u, condition); }

u32 laneOfWarp() { return threadIdx.x % 32; }

bool inFirstWarp() { return threadIdx.x < 32; }

void fenceFor(bool otherGpus) {
  if (otherGpus) {
    __threadfence_system();
  } else {
    __threadfence();
  }
}

// One thread runs each of the next three functions, after a failure. They are not inlined, because
// a small call's time grows with the code that it has to fetch.

__noinline__ void recordFailure(volatile KernelStatus* status, u64 sequence) {
  if (status->failed == 0) status->failed = sequence != 0 ? sequence : status->finished + 1;
  __threadfence_system();
}

// Waits until the host has failed the rank.
__noinline__ void awaitHost(const volatile u64* abort) {
  for (u64 start = now(); !*abort && now() - start < BACKSTOP_NANOS;) __nanosleep(PAUSE_NANOS);
}

// Keeps the kernel running, because work behind it would take the failed call's output for a
// result. The kernel ends once the program knows of the failure. If that takes too long, or the
// rank has closed, it traps, which fails the CUDA context.
__noinline__ void holdStream(volatile KernelStatus* status, const volatile u64* abort) {
  status->holds = true;
  __threadfence_system();
  for (u64 start = now(); *abort != ABORT_RELEASED; __nanosleep(PAUSE_NANOS)) {
    if (*abort == ABORT_CLOSED || now() - start > HOLD_NANOS) __trap();
  }
}

// Lets a warp spin during one call, and report to the host. All of its lanes call these functions
// together.
struct SpinWait {
  DeviceComm* const comm;
  volatile KernelStatus* const status;
  const KernelCallArgs& call;

  // Waits until the condition holds in every lane, each of which may poll one peer. Returns false
  // graceNanos after the host has aborted, or if the host stays silent well past its own time-out.
  template <class Condition>
  bool await(Condition holds, int peer, bool reports, u64 graceNanos = 0) const {
    u64 deadline = 0;
    u64 nextHostCheck = 0;
    bool hasReported = false;
    while (true) {
#pragma unroll 1
      for (int spin = 0; spin < SPINS_BETWEEN_CLOCKS; spin++) {
        if (allLanes(holds())) {
          if (hasReported) reportResumed();
          return true;
        }
      }
      u64 time = __shfl_sync(~0u, now(), 0);
      if (deadline == 0) {
        deadline = time + call.timeoutNanos + BACKSTOP_NANOS;
        nextHostCheck = time + HOST_CHECK_NANOS;
      } else if (time >= nextHostCheck) {
        nextHostCheck = time + HOST_CHECK_NANOS;
        if (reports) reportStall(holds() ? -1 : peer);
        hasReported = reports;
        if (!allLanes(laneOfWarp() != 0 || !*comm->abort)) {
          deadline = min(deadline, time + graceNanos);
        }
      }
      if (time >= deadline) return false;
    }
  }

  void reportStall(int awaited) const {
    status->awaited[laneOfWarp()] = awaited;
    status->signature = call.signature;
    status->count = call.count;
    status->timeoutNanos = call.timeoutNanos;
    __threadfence_system();
    __syncwarp();
    if (laneOfWarp() == 0) status->stalledAt = now();
  }

  void reportResumed() const {
    if (laneOfWarp() == 0) {
      status->stalledAt = 0;
      status->resumedAt = now();
    }
  }

  // Reports the first peer whose call differs, and waits for the host to fail all ranks with the
  // same error.
  void reportMismatch(bool agrees, int peer, u64 signature, u64 count) const {
    bool isFirst = laneOfWarp() + 1 == __ffs(__ballot_sync(~0u, !agrees));
    if (isFirst && atomicExch(&comm->hasReportedMismatch, 1u) == 0) {
      status->ownSignature = call.signature;
      status->ownCount = call.count;
      status->peerSignature = signature;
      status->peerCount = count;
      __threadfence_system();
      status->mismatchedPeer = peer + 1;
    }
    if (isFirst) awaitHost(comm->abort);
    __syncwarp();
  }

  // Tells the host that the call has ended. Call this after a fence, because the next call may
  // start at once.
  void end(bool succeeded) const {
    if (!succeeded && laneOfWarp() == 0) {
      recordFailure(status, call.sequence);
      // A thread that sees this kernel end must find the communicator failed.
      awaitHost(comm->abort);
      if (call.flags & FLAG_HOLDS_STREAM) holdStream(status, comm->abort);
    }
    __syncwarp();
    if (laneOfWarp() == 0 && call.sequence != 0) status->finished = call.sequence;
  }
};
