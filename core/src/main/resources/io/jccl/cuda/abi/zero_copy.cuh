// The zero-copy protocol of direct collectives. Ranks read and write each other's buffers, so each
// byte crosses a link once and is copied nowhere else. A call costs two trips over the link: the
// headers, and a meeting at the end.
//
// Memory model. A rank's input was complete before its kernel sent the header, and the header is
// acquired. The meeting orders all accesses of peers before the end of the owner's kernel.
//
// A failed rank's caller may reuse its buffers. So a block sends its header, and reads the peers'
// `revoked` words just before it touches their buffers. A block that fails writes that word,
// waits for stores in flight, and then reads the peers' headers. So either the peer sees the
// failure, or the owner sees the peer and waits for it.
#pragma once
#include "direct_call.cuh"

// Does one block's share of a rank's work, given the buffers of all ranks in shared memory. Data
// that are gathered are pushed by their source, which reads them once. Otherwise a worker pulls.
// The threads of all the call's blocks interleave, so they work near each other in memory.
__forceinline__ void runZeroCopy(const DirectCall& call, const Buffers* all, u32 rank, u32 share,
                                 bool isAligned) {
  if (!(call.gathers() ? call.plan.sources.has(rank) : call.isWorker(rank))) return;
  const u64 bytes = call.info.bytes;
  const u32 channels = call.plan.channels;
  if (call.gathers() && call.plan.sendStride != 0) {  // An all-to-all has a piece for each target.
    return shareWarps(call.plan.targets.size(), [&](u32 target, u32 thread, u32 threads) {
      copy({{}, bytes, {all + rank, 1, call.sendOffset(target)},
            {all + target, 1, call.recvOffset(rank)}, share * threads + thread, channels * threads},
           isAligned);
    });
  }
  const RankSet sources = call.gathers() ? RankSet{1u << rank} : call.plan.sources;
  const RankSet targets =
      call.gathers() || call.sharesBuffer() ? call.plan.targets : RankSet{1u << rank};
  // Workers that share a buffer interleave too, and need no slices.
  const bool isShared = call.sharesBuffer();
  const u32 workers = isShared ? __popc(call.plan.workers) : 1;
  const u32 position = isShared ? call.positionOf(rank) : 0;
  reduceCopy({call.operands.arithmetic,
              bytes,
              {all + sources.first(), sources.size(), isShared ? 0 : call.sendOffset(rank)},
              {all + targets.first(), targets.size(), isShared ? 0 : call.recvOffset(rank)},
              (share * workers + position) * blockDim.x + threadIdx.x,
              channels * workers * blockDim.x},
             isAligned);
}
