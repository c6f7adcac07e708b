// All-reduce among ranks that reach each other's memory. For n ranks and inputs of B bytes:
//
//   oneShot  Each rank stages its input, then reduces everyone's: one wait, n * B read by each.
//   twoShot  Each rank reduces its share of all inputs and writes it to all outputs: two waits,
//            B read and B written by each, which is the least possible.
//   fused    The work of all ranks of one GPU in one launch, after they have met on the host.
//
// All three add in rank order, and so give the same bits.
#include "board.cuh"

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_SM) void

template <int RANKS>
struct Launch {
  Board* board;
  Call call;
  Buffers buffers[RANKS];
};

// Copies up to ONE_SHOT_BYTES. All loads come first, so that they are in flight together.
void stage(const char* source, char* target, u32 bytes) {
  char held[ONE_SHOT_BYTES / THREADS];
#pragma unroll
  for (u32 i = 0, at = threadIdx.x; i < sizeof(held); i++, at += THREADS) {
    if (at < bytes) held[i] = source[at];
  }
#pragma unroll
  for (u32 i = 0, at = threadIdx.x; i < sizeof(held); i++, at += THREADS) {
    if (at < bytes) target[at] = held[i];
  }
}

KERNEL oneShot(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const Call& call = launch.call;
  const Buffers& own = launch.buffers[0];
  int ranks = launch.board->ranks;
  awaitKernelAhead();
  Meeting meeting(launch.board, call);

  // The copy lets this rank go on without waiting for its readers. After a failure they may lag.
  char* staged = meeting.stagingArea() + u64(own.send) % 16;
  if (meeting.wasSound()) stage(own.send, staged, call.bytes);
  bool sound = __syncthreads_and(meeting.wasSound());

  bool opened =
      __syncthreads_or(inFirstWarp() && meeting.open({staged, 0, own.factor}, all, sound));
  startKernelBehind();
  if (opened) reduce({call.arithmetic, call.bytes, all, ranks, &own, 1, 0, 1});
  __syncthreads();
  if (inFirstWarp()) {
    meeting.advance();
    meeting.fence();
    if (!opened) meeting.leave(false);  // a peer that made a longer call waits for this
    meeting.end(opened);
  }
}

// All ranks launch the same number of blocks.
KERNEL twoShot(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const Call& call = launch.call;
  int ranks = launch.board->ranks;
  u32 worker = blockIdx.x * ranks + launch.board->rank;
  bool spansGpus = launch.board->spansGpus;
  awaitKernelAhead();
  Meeting meeting(launch.board, call);

  bool opened =
      __syncthreads_or(inFirstWarp() && meeting.open(launch.buffers[0], all, meeting.wasSound()));
  if (opened) {
    startKernelBehind();
    reduce({call.arithmetic, call.bytes, all, ranks, all, ranks, worker, gridDim.x * ranks});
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
  awaitKernelAhead();
  Meeting meeting(launch.board, launch.call);
  if (meeting.open(launch.buffers[0], all, meeting.wasSound())) meeting.markPosted();
}

// Runs on rank 0's board, on a stream that has waited for all calls that were launched apart.
KERNEL fused(const __grid_constant__ Launch<MAX_RANKS> launch) {
  __shared__ Buffers all[MAX_RANKS];
  __shared__ volatile Status* statuses[MAX_RANKS];
  const Call& call = launch.call;
  Board* board = launch.board;
  int ranks = board->ranks;
  if (threadIdx.x < ranks) {
    all[threadIdx.x] = launch.buffers[threadIdx.x];
    statuses[threadIdx.x] = board->peers[threadIdx.x]->status;
  }
  bool sound = __syncthreads_and(threadIdx.x != 0 || !board->failed);
  awaitKernelAhead();
  startKernelBehind();

  if (sound) reduce({call.arithmetic, call.bytes, all, ranks, all, ranks, blockIdx.x, gridDim.x});
  __syncthreads();
  if (inFirstWarp() && isLastBlock(board, false) && threadIdx.x < ranks) {
    volatile Status* status = statuses[threadIdx.x];
    if (!sound && status->failed == 0) {
      status->failed = call.ticket;
      __threadfence_system();
    }
    status->finished = call.ticket;
  }
}
