// How the kernels of different ranks meet. A rank posts its call on every rank's board and waits
// until its own board has everyone's. If peers then use its buffers, it also waits until they have
// left. A block's first warp does all of this, with one lane for each rank.
//
// Failure is one sticky word on each board. A rank posts, fences and reads that word before it
// touches a peer's buffer; one that gives up sets the word, fences, and waits for those that have
// posted. So either the peer sees the failure or the owner waits for it.
#pragma once
#include "reduce.cuh"

// Reading host memory costs microseconds, so a wait only does it this often.
constexpr u64 LOOK_NANOS = 200000;
constexpr int SPINS_BETWEEN_CLOCKS = 32;
// After an abort, how long a peer may take to finish with our buffers.
constexpr u64 GRACE_NANOS = 2000000000;

// All ranks have the same in a call that matches. Request.java writes it.
struct Call {
  u64 ticket;
  u64 signature;
  u64 count;
  u64 bytes;
  Arithmetic arithmetic;
};

// In host memory. Status.java explains the words.
struct Status {
  u64 finished, failed, stalled, signature, count, disagrees, peerSignature, peerCount, abort;
};

struct alignas(64) Post {
  u64 sequence;  // written last, after a fence
  u64 signature;
  u64 count;
  Buffers buffers;
};

// In the memory of the rank's GPU.
struct Board {
  // Written once, by Team.java.
  u64 rank;
  u64 ranks;
  u64 spansGpus;
  u64 patienceNanos;
  volatile Status* status;
  Board* peers[MAX_RANKS];

  // Written by this rank's kernels.
  u64 sequence;  // how many calls they have posted and ended
  u64 gated;     // the last sequence number that a gate has posted
  u32 blocksDone;

  // Written by every rank. A peer can be one call ahead, so calls alternate between two places.
  alignas(128) volatile u64 failed;
  volatile u64 left[MAX_RANKS];  // the last sequence number whose buffers that rank is done with
  volatile Post posts[2][MAX_RANKS];

  // Written by this rank's kernels: one-shot inputs, with room to keep their alignment.
  char staged[2][ONE_SHOT_BYTES + 16];
};
static_assert(sizeof(Board) <= BOARD_BYTES, "the host allocates too little for a board");

bool allLanes(bool condition) { return __all_sync(~0u, condition); }

bool inFirstWarp() { return threadIdx.x < 32; }

void fenceFor(bool otherGpus) {
  if (otherGpus) {
    __threadfence_system();
  } else {
    __threadfence();
  }
}

// Whether all other blocks of this kernel have done their share. Follows a __syncthreads.
bool isLastBlock(Board* board, bool spansGpus) {
  fenceFor(spansGpus);
  if (gridDim.x == 1) return true;
  bool last = threadIdx.x != 0 || atomicInc(&board->blocksDone, gridDim.x - 1) == gridDim.x - 1;
  if (!allLanes(last)) return false;
  fenceFor(spansGpus);
  return true;
}

// One block's part in one call. A small call's time is a chain of trips to memory, so words that
// are needed together are read together.
class Meeting {
 public:
  Meeting(Board* board, const Call& call)
      : board(board),
        call(call),
        sequence(board->sequence + 1),
        isPosted(board->gated == sequence),
        hadFailed(board->failed),
        spansGpus(board->spansGpus),
        rank(board->rank),
        status(board->status),
        hasPeer(threadIdx.x < board->ranks),
        peer(board->peers[threadIdx.x % MAX_RANKS]) {}

  // Whether this thread found no failure when the call began.
  bool wasSound() const { return !hadFailed; }

  char* stagingArea() const { return board->staged[sequence % 2]; }

  // Posts, if all is sound, and waits for all posts. True, with each rank's buffers, if all made
  // the same call.
  bool open(const Buffers& own, Buffers* all, bool sound) const {
    if (allLanes(sound) && exchange(own, all)) return true;
    failAll();
    return false;
  }

  // Saves the next kernel's many blocks from posting this call again.
  void markPosted() const { board->gated = sequence; }

  // Says that this rank is done with its peers' buffers, and waits until they are with its own.
  // Follows a fence, and ends with one.
  void leave(bool opened) const {
    if (hasPeer) peer->left[rank] = sequence;
    bool posted =
        hasPeer && (opened || board->posts[sequence % 2][threadIdx.x].sequence == sequence);
    if (!await([&] { return !posted || board->left[threadIdx.x] >= sequence; }, GRACE_NANOS)) {
      failAll();
    }
    fence();
  }

  bool hasFailed() const { return !allLanes(!board->failed); }

  // Makes way for the next call, once all blocks of this kernel have started.
  void advance() const { board->sequence = sequence; }

  // Tells the host that the call is over. Follows a fence, since the next call may start at once.
  void end(bool succeeded) const {
    if (!succeeded) {
      if (threadIdx.x == 0 && status->failed == 0) status->failed = call.ticket;
      __threadfence_system();
      // Whoever sees this kernel end must find the communicator failed, so let the host catch up.
      await([] { return false; }, 0);
    }
    if (threadIdx.x == 0) status->finished = call.ticket;
  }

  void fence() const { fenceFor(spansGpus); }

 private:
  Board* const board;
  const Call& call;
  const u64 sequence;
  const bool isPosted;
  const bool hadFailed;
  const bool spansGpus;
  const u32 rank;
  volatile Status* const status;
  const bool hasPeer;  // whether this lane stands for a rank
  Board* const peer;

  bool exchange(const Buffers& own, Buffers* all) const {
    if (hasPeer && !isPosted) post(peer->posts[sequence % 2][rank], own);
    volatile Post& their = board->posts[sequence % 2][threadIdx.x];
    if (!await([&] { return !hasPeer | (their.sequence == sequence) | board->failed; }, 0)) {
      return false;
    }
    fence();
    u64 signature = their.signature;
    u64 count = their.count;
    Buffers buffers = {their.buffers.send, their.buffers.recv, their.buffers.factor};
    if (hasFailed()) return false;
    all[threadIdx.x] = buffers;
    bool agrees = !hasPeer || (signature == call.signature && count == call.count);
    if (allLanes(agrees)) return true;
    reportMismatch(agrees, signature, count);
    return false;
  }

  void failAll() const {
    if (hasPeer) peer->failed = true;
  }

  // Every block posts the same values, so none depends on another being resident.
  void post(volatile Post& place, const Buffers& own) const {
    place.signature = call.signature;
    place.count = call.count;
    place.buffers.send = own.send;
    place.buffers.recv = own.recv;
    place.buffers.factor = own.factor;
    fence();
    place.sequence = sequence;
  }

  // Waits until the condition holds in every lane. False if the host has aborted for graceNanos, or
  // has stayed silent well past its own time-out.
  template <class Condition>
  bool await(Condition holds, u64 graceNanos) const {
    u64 deadline = 0;
    u64 nextLook = 0;
    while (true) {
#pragma unroll 1
      for (int spin = 0; spin < SPINS_BETWEEN_CLOCKS; spin++) {
        if (allLanes(holds())) return true;
      }
      u64 time = now();
      if (deadline == 0) {
        deadline = time + board->patienceNanos;
        nextLook = time + LOOK_NANOS;
      } else if (time >= nextLook) {
        nextLook = time + LOOK_NANOS;
        if (threadIdx.x == 0) {
          reportStall();
          if (status->abort) deadline = min(deadline, time + graceNanos);
        }
      }
      if (!allLanes(time < deadline)) return false;
    }
  }

  void reportStall() const {
    status->signature = call.signature;
    status->count = call.count;
    __threadfence_system();
    status->stalled = call.ticket;
  }

  // Names the lowest rank that disagrees, then waits for the host to fail all ranks alike.
  void reportMismatch(bool agrees, u64 signature, u64 count) const {
    if (threadIdx.x + 1 == __ffs(__ballot_sync(~0u, !agrees))) {
      status->peerSignature = signature;
      status->peerCount = count;
      reportStall();
      status->disagrees = threadIdx.x + 1;
    }
    await([] { return false; }, 0);
  }
};
