// Collectives among threads, which reach each other's buffers where they lie.
//
//   oneShot  Each rank stages its input, then makes its own output from everyone's: one wait.
//   twoShot  All ranks share the work on all buffers: two waits, and each byte is read and written
//            once, which is the least possible.
//   fused    The work of all ranks of one GPU in one launch, after they have met on the host.
//
// All three add in rank order, and so give the same bits.
#pragma once
#include "meeting.cuh"

template <int CALLS>
struct Launch {
  Board* board;
  u64 count;
  Call calls[CALLS];
};

struct FusedLaunch {
  Board* board;
  u64 count;
  Call call;
  Buffers buffers[MAX_RANKS];
};

// Consecutive ranks.
struct Ranks {
  int first;
  int count;
};

// Does one warp's share of filling the outputs of some ranks. The work is cut into cells, one for
// each pair of a part of the inputs and a part of the outputs, and warps take the cells in turn.
__forceinline__ void fill(const Call& call, const Buffers* all, int ranks, Ranks outputs, u32 warp,
                          u32 warps) {
  if (call.form & FORM_TO_ROOT) {
    if (u32(call.root - outputs.first) >= u32(outputs.count)) return;
    outputs = {call.root, 1};
  }
  Ranks inputs = call.form & FORM_FROM_ROOT ? Ranks{call.root, 1} : Ranks{0, ranks};
  bool scatters = call.form & FORM_SCATTERS;
  bool gathers = call.form & FORM_GATHERS;
  u32 columns = scatters ? outputs.count : 1;
  u32 cells = columns * (gathers ? ranks : 1);
#pragma unroll 1
  for (u32 cell = warp % cells; cell < cells; cell += warps) {
    int to = outputs.first + cell % columns;
    int from = inputs.first + cell / columns;
    u32 sharers = warps < cells ? 1 : (warps - cell + cells - 1) / cells;
    perform({call.arithmetic,
             call.bytes,
             {all + from, gathers ? 1 : inputs.count, scatters ? to * call.bytes : 0},
             {all + to, scatters ? 1 : outputs.count, gathers ? from * call.bytes : 0},
             warp / cells * 32 + threadIdx.x % 32,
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
KERNEL oneShot(const __grid_constant__ Launch<ONE_SHOT_CALLS> launch) {
  __shared__ Buffers all[MAX_RANKS];
  int rank = launch.board->rank;
  int ranks = launch.board->ranks;
  awaitKernelAhead();
#pragma unroll 1
  for (u32 i = 0; i < launch.count; i++) {
    const Call& call = launch.calls[i];
    Meeting meeting(launch.board, call);
    Buffers own = call.ownBuffers();

    // The copy lets this rank go on without waiting for its readers. After a failure they may lag.
    char* staged = meeting.stagingArea() + u64(own.send) % 16;
    if (meeting.wasSound() && own.send != nullptr) {
      stage(own.send, staged, call.bytes * (call.form & FORM_SCATTERS ? ranks : 1));
    }
    bool sound = __syncthreads_and(meeting.wasSound());

    own.send = staged;
    bool opened = __syncthreads_or(inFirstWarp() && meeting.open(own, all, sound));
    if (i + 1 == launch.count) startKernelBehind();
    if (opened) fill(call, all, ranks, {rank, 1}, threadIdx.x / 32, blockDim.x / 32);
    __syncthreads();
    if (inFirstWarp()) {
      meeting.advance();
      meeting.fence();
      if (!opened) meeting.leave(false);  // a peer that made a longer call waits for this
      meeting.end(opened);
    }
    if (i + 1 < launch.count) __syncthreads();
  }
}

// All ranks launch the same number of blocks, of the same size.
KERNEL twoShot(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const Call& call = launch.calls[0];
  int ranks = launch.board->ranks;
  u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * ranks + launch.board->rank;
  bool spansGpus = launch.board->spansGpus;
  awaitKernelAhead();
  Meeting meeting(launch.board, call);

  bool opened =
      __syncthreads_or(inFirstWarp() && meeting.open(call.ownBuffers(), all, meeting.wasSound()));
  if (opened) {
    startKernelBehind();
    fill(call, all, ranks, {0, ranks}, warp, gridDim.x * (blockDim.x / 32) * ranks);
  }
  __syncthreads();
  if (inFirstWarp() && isLastBlock(launch.board, spansGpus)) {
    meeting.advance();
    meeting.leave(opened);
    meeting.end(!meeting.hasFailed());
  }
}

// Does the waiting of a large twoShot, just before it, in one warp. Blocks that waited on every
// multiprocessor could keep out the very kernel that produces a peer's input.
KERNEL gate(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const Call& call = launch.calls[0];
  awaitKernelAhead();
  Meeting meeting(launch.board, call);
  if (meeting.open(call.ownBuffers(), all, meeting.wasSound())) meeting.markPosted();
}

// Runs on rank 0's board, on a stream that has waited for all calls that were launched apart.
KERNEL fused(const __grid_constant__ FusedLaunch launch) {
  __shared__ Buffers all[MAX_RANKS];
  __shared__ volatile Status* statuses[MAX_RANKS];
  const Call& call = launch.call;
  Board* board = launch.board;
  int ranks = launch.count;
  if (threadIdx.x < ranks) {
    all[threadIdx.x] = launch.buffers[threadIdx.x];
    statuses[threadIdx.x] = board->peers[threadIdx.x]->statuses;
  }
  bool sound = __syncthreads_and(threadIdx.x != 0 || !board->failed);
  awaitKernelAhead();
  startKernelBehind();

  u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (sound) {
    fill(call, all, ranks, {0, ranks}, warp, gridDim.x * (blockDim.x / 32));
  } else if (threadIdx.x < ranks) {
    // Each block reports for itself, since the last may have looked before the failure.
    noteFailure(statuses[threadIdx.x], call.ticket);
  }
  __syncthreads();
  if (inFirstWarp() && isLastBlock(board, false) && threadIdx.x < ranks) {
    statuses[threadIdx.x]->finished = call.ticket;
  }
}
