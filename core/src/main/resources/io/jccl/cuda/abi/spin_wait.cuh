// The one way in which a kernel waits for a peer. Every wait ends: on the abort word, on another
// block's failure, or by the GPU's own clock.
#pragma once
#include "report.cuh"

// Reading host memory costs microseconds, so one warp of a queue does it, and only this often.
constexpr u64 HOST_CHECK_NANOS = 200000;
constexpr int SPINS_BETWEEN_CLOCKS = 32;
// After a failure, how long a peer may take to finish with this rank's buffers.
constexpr u64 GRACE_NANOS = 2000000000;

// A store that a GPU has issued reaches its target within microseconds. This is far longer.
constexpr u64 STORE_NANOS = 20000000;

// Follows the store with which a failed rank revokes its buffers. A peer announces itself before it
// checks for that store, with no fence in between, which would slow down every call. So after this,
// either the peer sees the store, or its announcement has arrived.
__noinline__ void awaitStoresInFlight() {
  __threadfence_system();
  for (u64 start = now(); now() - start < STORE_NANOS;) __nanosleep(PAUSE_NANOS);
  __threadfence_system();
}

// The state of a wait that has not ended at once.
struct Stall {
  u64 start;
  u64 nextHostCheck;
  u64 failedAt;  // when the warp first found the rank failed, or 0
  bool reports;  // whether this warp is the one that talks to the host
  bool isOver;
};

__noinline__ void stopReporting(DeviceComm* comm, const CallInfo& call, bool hasResumed) {
  if (laneOfWarp() != 0) return;
  if (hasResumed) reportResumed(call);
  fenceForHost();
  atomicExch(&comm->queueOf(call).isReported, 0u);
}

__noinline__ Stall checkStall(Stall stall, DeviceComm* comm, const CallInfo& call, int awaited,
                              u64 graceNanos) {
  u64 time = __shfl_sync(~0u, now(), 0);
  bool isAborted = false;
  if (stall.start == 0) {
    stall.start = time;
    stall.nextHostCheck = time + HOST_CHECK_NANOS;
  } else if (time >= stall.nextHostCheck) {
    stall.nextHostCheck = time + HOST_CHECK_NANOS;
    u32* isReported = &comm->queueOf(call).isReported;
    stall.reports = stall.reports || allLanes(laneOfWarp() != 0 || atomicExch(isReported, 1u) == 0);
    if (stall.reports) {
      reportStall(call, awaited);
      isAborted = !allLanes(laneOfWarp() != 0 || !*comm->abort);
    }
  }
  bool isStopped = !allLanes(!comm->failed);
  if ((isAborted || isStopped) && stall.failedAt == 0) stall.failedAt = time;
  // The warp that reports gives up first, so that the host learns whom it has waited for.
  u64 limit = call.timeoutNanos + (stall.reports ? 1 : 2) * BACKSTOP_NANOS;
  stall.isOver =
      time - stall.start >= limit || (stall.failedAt != 0 && time - stall.failedAt >= graceNanos);
  if (stall.isOver || isAborted) comm->failed = true;
  // A wait that another block's failure has ended is not the cause, so it withdraws its report.
  if (stall.isOver && stall.reports) stopReporting(comm, call, isStopped && !isAborted);
  return stall;
}

// Lets a warp wait during one call. All of its lanes call these functions together.
struct SpinWait {
  DeviceComm* const comm;
  const CallInfo& call;

  // Waits until the condition holds in every lane, each of which may poll one peer. Returns false
  // graceNanos after the rank has failed, or if the host stays silent well past its own time-out.
  template <class Condition>
  __forceinline__ bool await(Condition holds, const int& peer, u64 graceNanos = 0) const {
    Stall stall = {};
#pragma unroll 1
    for (u32 spin = 1;; spin++) {
      bool held = holds();
      if (allLanes(held)) break;
      if (spin % SPINS_BETWEEN_CLOCKS != 0) continue;
      stall = checkStall(stall, comm, call, held ? -1 : peer, graceNanos);
      if (stall.isOver) return false;
    }
    if (stall.reports) stopReporting(comm, call, true);
    return true;
  }

  // Whether each lane's peer has made the expected call. If not, this reports the mismatch.
  __forceinline__ bool checkCall(bool hasPeer, int peer, u64 expected, u64 signature,
                                 u64 count) const {
    bool agrees = !hasPeer || (signature == expected && count == call.count);
    if (allLanes(agrees)) return true;
    reportMismatch(comm, call, agrees, peer, signature, count);
    return false;
  }
};
