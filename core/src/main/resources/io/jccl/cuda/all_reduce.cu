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

KERNEL oneShot(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers own, all[MAX_RANKS];
  const Call& call = launch.call;
  const Buffers& given = launch.buffers[0];
  Meeting meeting(launch.board, call);

  // The copy lets this rank go on without waiting for its readers. After a failure they may lag.
  char* staged = meeting.stagingArea() + u64(given.send) % 16;
  if (threadIdx.x == 0) own = {given.send, staged, 0};
  if (__syncthreads_and(!launch.board->failed)) {
    reduce({{TYPE_UINT8, OP_SUM, 0}, call.bytes, &own, 1, &own, 1, 0, 1});
  }
  __syncthreads();
  if (threadIdx.x == 0) own = given;

  bool opened = __syncthreads_or(inFirstWarp() && meeting.open({staged, 0, given.factor}, all));
  if (opened) reduce({call.arithmetic, call.bytes, all, int(launch.board->ranks), &own, 1, 0, 1});
  __syncthreads();
  if (inFirstWarp()) {
    if (!opened) {
      meeting.fence();
      meeting.leave();  // a peer that made a longer call waits for this
    }
    meeting.end(opened);
  }
}

// All ranks launch the same number of blocks.
KERNEL twoShot(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const Call& call = launch.call;
  Meeting meeting(launch.board, call);

  if (__syncthreads_or(inFirstWarp() && meeting.open(launch.buffers[0], all))) {
    int ranks = launch.board->ranks;
    u32 worker = blockIdx.x * ranks + launch.board->rank;
    reduce({call.arithmetic, call.bytes, all, ranks, all, ranks, worker, gridDim.x * ranks});
  }
  __syncthreads();
  if (inFirstWarp() && meeting.isLastBlock()) {
    meeting.leave();
    meeting.end(!meeting.hasFailed());
  }
}

// Does the waiting of a large twoShot, just before it, in one warp. Blocks that waited on every
// multiprocessor could keep out the very kernel that produces a peer's input.
KERNEL gate(const __grid_constant__ Launch<1> launch) {
  __shared__ Buffers all[MAX_RANKS];
  Meeting(launch.board, launch.call).open(launch.buffers[0], all);
}

// Runs on rank 0's board, once all earlier calls of all ranks have ended. Waits for nothing.
KERNEL fused(const __grid_constant__ Launch<MAX_RANKS> launch) {
  __shared__ Buffers all[MAX_RANKS];
  const Call& call = launch.call;
  int ranks = launch.board->ranks;

  if (threadIdx.x < MAX_RANKS) all[threadIdx.x] = launch.buffers[threadIdx.x];
  bool sound = __syncthreads_and(threadIdx.x != 0 || !launch.board->failed);
  if (sound) reduce({call.arithmetic, call.bytes, all, ranks, all, ranks, blockIdx.x, gridDim.x});
  __syncthreads();
  if (inFirstWarp() && Meeting(launch.board, call).isLastBlock() && threadIdx.x < ranks) {
    volatile Status* status = launch.board->peers[threadIdx.x]->status;
    if (!sound && status->failed == 0) {
      status->failed = call.ticket;
      __threadfence_system();
    }
    status->finished = call.ticket;
  }
}
