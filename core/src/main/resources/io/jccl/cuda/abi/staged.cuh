// The staged protocol of direct collectives, for buffers that peers cannot reach. Ranks push their
// data into each other's staging slots, a tile at a time. In step k, a block pushes tile k to the
// workers, reduces tile k - 1 and pushes the result, and collects the results of tile k - 2. Then
// it meets its peers, so a call costs one trip over the link and one fence for each tile.
//
// Memory model. Each round of the call has two slots, which alternate. A slot is written before one
// meeting, read between that and the next, and written again only after that one. The last reads of
// a call come before the next call's headers.
#pragma once
#include "channel.cuh"

struct TileCopy {
  Buffers ends;
  u64 bytes;
};

// What a block does in one step. It is in shared memory, because each thread would otherwise save
// its addresses around every copy, which moves more bytes than a short tile has.
struct StagedStep {
  enum { PUSH, PULL };

  TileCopy copies[2][MAX_RANKS];  // into each peer's slot, and from it into the output
  u32 copyCounts[2];              // The ranks after this one come first, and it comes last.
  u64 reducedBytes;
  bool isLast;
  bool isLastButOne;
};

// Describes the step in which a block pushes the tiles that start at `pushAt`, and points `slots`
// at the sources and targets of its reduction. One warp calls this, with a lane for each rank.
__forceinline__ void planStep(const Channel& channel, u64 pushAt, u64 step, Buffers* slots,
                              StagedStep& next) {
  const DirectCall& call = channel.call;
  const Buffers& own = call.operands.buffers;
  const u32 rank = channel.config.rank;
  const u32 ranks = channel.config.ranks;
  const u32 peer = laneOfWarp();
  const u64 stride = call.tileStride();
  const u64 end = call.plan.pieceBytes;
  // Before a channel's first tile, these have wrapped around.
  const u64 reduceAt = pushAt - stride;
  const u64 collectAt = call.hasTwoRounds() ? reduceAt - stride : end;
  auto bytesAt = [&](u32 worker, u64 at) {
    return at < end && call.isWorker(worker) ? call.bytesAt(worker, at) : 0;
  };
  auto slot = [&](char* memory, u32 callRound, u64 step) {
    return channel.staging(memory) + (2 * callRound + step % 2) * channel.config.stagingBytes;
  };
  const auto [inbound, outbound] = channel.lanePeer;
  const char* input = own.send + call.sendOffset(peer);
  char* output = own.recv + call.recvOffset(peer);
  const u64 ownBytes = bytesAt(rank, reduceAt);

  slots[peer].send = peer == rank ? input + reduceAt : slot(inbound, 0, step);
  slots[peer].recv = peer == rank ? output + reduceAt : slot(outbound, 1, step + 1);
  next.copies[StagedStep::PUSH][peer] = {{input + pushAt, slot(outbound, 0, step + 1)},
                                         bytesAt(peer, pushAt)};
  next.copies[StagedStep::PULL][peer] =
      call.gathers() ? TileCopy{{slots[peer].send, output + reduceAt}, ownBytes}
                     : TileCopy{{slot(inbound, 1, step), output + collectAt},
                                bytesAt(peer, collectAt)};
  if (peer != 0) return;
  const bool pushes = call.plan.sources.has(rank) && pushAt < end;
  const bool collects = call.plan.targets.has(rank) && collectAt < end;
  next.copyCounts[StagedStep::PUSH] = pushes ? ranks - 1 : 0;
  next.copyCounts[StagedStep::PULL] =
      call.gathers() && ownBytes != 0 ? ranks : collects ? ranks - 1 : 0;
  next.reducedBytes = call.gathers() ? 0 : ownBytes;
  const u64 lastPush = call.hasTwoRounds() ? end + stride : end;
  next.isLast = pushAt >= lastPush;
  next.isLastButOne = pushAt + stride >= lastPush;
}

__forceinline__ void runStep(const Channel& channel, const StagedStep& step, const Buffers* slots) {
  const DirectCall& call = channel.call;
  const u32 rank = channel.config.rank;
  const bool isAligned = hasAlignedPieces(call, call.operands.buffers);
  auto copyAll = [&](int which) {
    if (step.copyCounts[which] == 0) return;
    shareWarps(step.copyCounts[which], [&](u32 operation, u32 thread, u32 threads) {
      const TileCopy& tile = step.copies[which][(rank + 1 + operation) % channel.config.ranks];
      copy({{}, tile.bytes, {&tile.ends, 1, 0}, {&tile.ends, 1, 0}, thread, threads}, isAligned);
    });
  };
  copyAll(StagedStep::PUSH);
  const RankSet from = call.plan.sources;
  const RankSet to = call.hasTwoRounds() ? call.plan.targets : RankSet{1u << rank};
  reduceCopy({call.operands.arithmetic,
              step.reducedBytes,
              {slots + from.first(), from.size(), 0},
              {slots + to.first(), to.size(), 0},
              threadIdx.x,
              blockDim.x},
             isAligned);
  copyAll(StagedStep::PULL);
}

// `slots` is in shared memory, and has each rank's factor. `isLast` lets the stream's next kernel
// start early.
__forceinline__ bool runStaged(const Channel& channel, Buffers* slots, u32 share, u64 lastStep,
                               bool isLast) {
  __shared__ StagedStep step;
  const DirectCall& call = channel.call;
  auto plan = [&](u32 tile) {
    const u64 pushAt = call.firstTile(share) + tile * call.tileStride();
    planStep(channel, pushAt, lastStep + tile, slots, step);
  };
  if (inFirstWarp()) plan(0);
  __syncthreads();
#pragma unroll 1
  for (u32 tile = 1;; tile++) {
    runStep(channel, step, slots);
    if (step.isLast) return true;
    if (isLast && step.isLastButOne) startKernelBehind();
    if (!channel.meet(lastStep + tile, 0, [&] { plan(tile); })) return false;
  }
}
