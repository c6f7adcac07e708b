// Describes a direct collective, in which all ranks of one machine exchange data at once.
// DirectPlanner.java has the table of collectives, and the kernels know only this pattern:
//
//   1. Each source gives a piece of its input to each worker.
//   2. A worker reduces its pieces in rank order or, if the call gathers, places them side by side.
//   3. In a call of two rounds, the pieces are slices of one buffer, and each worker gives its
//      result to all targets. Otherwise the workers are the targets.
//
// With zero-copy, the workers of two rounds share the buffer instead of slicing it. So do those of
// any all-reduce, since a rank must not overwrite an input that peers are reading.
//
// A call's channels share every piece, and one thread block runs each. With packets or staging, a
// piece is cut into tiles, which are dealt out to the channels in turn.
#pragma once
#include "device_comm.cuh"

// A set of consecutive ranks, with a bit for each.
struct RankSet {
  u32 bits;

  bool has(u32 rank) const { return rank < MAX_RANKS && (bits >> rank & 1); }
  int first() const { return __ffs(bits) - 1; }
  int size() const { return __popc(bits); }
};

// The part of a call's description that is the same on all ranks.
struct DirectPlan {
  u64 pieceBytes;    // the length of the longest piece
  u64 tileBytes;
  u64 sendStride;    // from one worker's piece of an input to the next worker's, or 0
  u64 recvStride;    // from one rank's piece of an output to the next rank's, or 0
  RankSet sources;
  RankSet targets;
  u32 workers;         // a bit for each
  u32 idleRank;        // a root that has no slice, or else MAX_RANKS
  u32 tileReciprocal;  // with packets: multiplying by this divides by a tile's words
  u32 channels;
  u32 flags;
};

struct DirectCall {
  CallInfo info;
  Operands operands;
  DirectPlan plan;
  u64 sendHandle;  // for zero-copy; 0 if peers cannot reach the buffer
  u64 recvHandle;
  u32 firstChannel;

  bool gathers() const { return plan.flags & FLAG_GATHERS; }
  bool hasTwoRounds() const { return plan.flags & FLAG_TWO_ROUNDS; }
  bool sharesBuffer() const { return plan.flags & FLAG_SHARES_BUFFER; }
  bool isWorker(u32 rank) const { return RankSet{plan.workers}.has(rank); }

  u32 positionOf(u32 rank) const { return rank - (rank > plan.idleRank); }
  u64 sendOffset(u32 worker) const { return positionOf(worker) * plan.sendStride; }
  u64 recvOffset(u32 rank) const { return positionOf(rank) * plan.recvStride; }

  // Returns the length of a worker's piece, which is negative for a slice past the buffer's end.
  i64 lengthOf(u32 worker) const {
    return hasTwoRounds() ? min(i64(plan.pieceBytes), i64(info.bytes - sendOffset(worker)))
                          : i64(plan.pieceBytes);
  }

  // Where a channel's first tile starts in each piece, and the distance to its next.
  u64 firstTile(u32 share) const { return share * plan.tileBytes; }
  u64 tileStride() const { return plan.channels * plan.tileBytes; }

  // Returns the length of the tile that starts at some byte of a worker's piece.
  u64 bytesAt(u32 worker, u64 start) const {
    return max(min(lengthOf(worker) - i64(start), i64(plan.tileBytes)), 0ll);
  }
};

// Whether a rank's buffers, and all pieces of them, are aligned to 16 bytes.
bool hasAlignedPieces(const DirectCall& call, const Buffers& buffers) {
  return (u64(buffers.send) | u64(buffers.recv) | call.info.bytes) % 16 == 0;
}
