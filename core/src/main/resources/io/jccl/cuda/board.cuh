// What a rank's kernels know of it, and how they wait and report to the host.
#pragma once
#include "reduce.cuh"

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_SM) void

// Reading host memory costs microseconds, so a wait only does it this often.
constexpr u64 LOOK_NANOS = 200000;
constexpr int SPINS_BETWEEN_CLOCKS = 32;
// After an abort, how long a peer may take to finish with our buffers.
constexpr u64 GRACE_NANOS = 2000000000;

// How long a failed call holds its stream for the program to be told.
constexpr u64 HOLD_NANOS = HOLD_SECONDS * 1000000000ull;
constexpr u32 PAUSE_NANOS = 100000;

// How much longer than its time-out a kernel waits, in case the host's watchdog cannot run.
constexpr u64 BACKSTOP_NANOS = 10000000000;

// Request.java writes it, and names the bits of its form.
struct Call {
  u64 ticket;  // 0 if the host is not to hear of its end
  u64 signature;
  u64 count;
  u64 bytes;
  Arithmetic arithmetic;
  int root;
  int form;
  u64 timeoutNanos;
  Buffers buffers;

  // With the factor fetched, if the caller has left it in GPU memory.
  Buffers ownBuffers() const {
    bool isAddress = form & FORM_FACTOR_IN_MEMORY;
    u64 factor = isAddress ? factorAt(arithmetic.type, (void*)buffers.factor) : buffers.factor;
    return {buffers.send, buffers.recv, factor};
  }
};

// One for each lane, in host memory. Status.java explains the words.
struct alignas(STATUS_BYTES) Status {
  u64 finished, failed;
  u64 looked, resumed, signature, count;
  u64 disagrees, ownSignature, ownCount, peerSignature, peerCount;
  int awaited[32];
  u64 timeoutNanos, holds;
};

struct alignas(64) Post {
  u64 sequence;  // written last, after a fence
  u64 signature;
  u64 count;
  Buffers buffers;
};

// Where the blocks that work on one lane's call wait for each other.
struct Muster {
  u32 arrived;
  u32 round;
};

struct End;

// In the memory of the rank's GPU.
struct Board {
  // Written once, by Premises.java.
  u64 rank;
  u64 ranks;
  u64 spansGpus;
  volatile Status* statuses;
  volatile u64* abort;  // 0 while the rank is well, and then an ABORT_ state
  End* ends;
  Muster* musters;
  char* scratch;
  Board* peers[MAX_RANKS];  // of threads that meet directly

  // Written by this rank's kernels.
  u64 sequence;  // how many calls they have posted and ended
  u64 gated;     // the last sequence number that a gate has posted
  u32 blocksDone;
  u32 hasAccused;

  // Written by every rank. A peer can be one call ahead, so calls alternate between two places.
  alignas(128) volatile u64 failed;
  volatile u64 left[MAX_RANKS];  // the last sequence number whose buffers that rank is done with
  volatile Post posts[2][MAX_RANKS];

  // Written by this rank's kernels: one-shot inputs, with room to keep their alignment.
  char staged[2][ONE_SHOT_BYTES + 16];
};
static_assert(sizeof(Board) <= BOARD_BYTES, "the host allocates too little for a board");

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

// One thread runs each of the next functions, after a failure. They are kept out of line, because
// a small call's time grows with the code that it has to fetch.

__noinline__ void noteFailure(volatile Status* status, u64 ticket) {
  if (status->failed == 0) status->failed = ticket != 0 ? ticket : status->finished + 1;
  __threadfence_system();
}

// Waits until the host has failed the rank.
__noinline__ void awaitHost(const volatile u64* abort) {
  for (u64 start = now(); !*abort && now() - start < BACKSTOP_NANOS;) __nanosleep(PAUSE_NANOS);
}

// Work behind the kernel would take the failed call's output for a result. So the kernel only ends
// once the program knows better, and otherwise makes CUDA fail.
__noinline__ void holdStream(volatile Status* status, const volatile u64* abort) {
  status->holds = true;
  __threadfence_system();
  for (u64 start = now(); *abort != ABORT_RELEASED; __nanosleep(PAUSE_NANOS)) {
    if (*abort == ABORT_CLOSED || now() - start > HOLD_NANOS) __trap();
  }
}

// A warp, as it waits in one call. All of its lanes call these functions together.
struct Watch {
  Board* const board;
  volatile Status* const status;
  const Call& call;

  // Waits until the condition holds in every lane, each of which may stand for a peer. False if the
  // host has aborted for graceNanos, or has stayed silent well past its own time-out.
  template <class Condition>
  bool await(Condition holds, int peer, bool reports, u64 graceNanos = 0) const {
    u64 deadline = 0;
    u64 nextLook = 0;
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
        nextLook = time + LOOK_NANOS;
      } else if (time >= nextLook) {
        nextLook = time + LOOK_NANOS;
        if (reports) reportStall(holds() ? -1 : peer);
        hasReported = reports;
        if (!allLanes(laneOfWarp() != 0 || !*board->abort)) {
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
    if (laneOfWarp() == 0) status->looked = now();
  }

  void reportResumed() const {
    if (laneOfWarp() == 0) {
      status->looked = 0;
      status->resumed = now();
    }
  }

  // Names the first peer that disagrees, then waits for the host to fail all ranks alike.
  void reportMismatch(bool agrees, int peer, u64 signature, u64 count) const {
    bool isFirst = laneOfWarp() + 1 == __ffs(__ballot_sync(~0u, !agrees));
    if (isFirst && atomicExch(&board->hasAccused, 1u) == 0) {
      status->ownSignature = call.signature;
      status->ownCount = call.count;
      status->peerSignature = signature;
      status->peerCount = count;
      __threadfence_system();
      status->disagrees = peer + 1;
    }
    if (isFirst) awaitHost(board->abort);
    __syncwarp();
  }

  // Tells the host that the call is over. Follows a fence, since the next call may start at once.
  void end(bool succeeded) const {
    if (!succeeded && laneOfWarp() == 0) {
      noteFailure(status, call.ticket);
      awaitHost(board->abort);  // whoever sees this kernel end must find the communicator failed
      if (call.form & FORM_HOLDS_STREAM) holdStream(status, board->abort);
    }
    __syncwarp();
    if (laneOfWarp() == 0 && call.ticket != 0) status->finished = call.ticket;
  }
};
