// How the kernels of threads meet. A rank posts its call on every rank's board and waits until its
// own board has everyone's. If peers then use its buffers, it also waits until they have left. A
// block's first warp does all of this, with one lane for each rank.
//
// Failure is one sticky word on each board. A rank posts, fences and reads that word before it
// touches a peer's buffer; one that gives up sets the word, fences, and waits for those that have
// posted. So either the peer sees the failure or the owner waits for it.
#pragma once
#include "board.cuh"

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
        watch{board, board->statuses, call},
        sequence(((volatile Board*)board)->sequence + 1),
        isPosted(board->gated == sequence),
        hadFailed(board->failed),
        spansGpus(board->spansGpus),
        rank(board->rank),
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
    auto hasLeft = [&] { return !posted || board->left[threadIdx.x] >= sequence; };
    if (!watch.await(hasLeft, threadIdx.x, opened, GRACE_NANOS)) failAll();
    fence();
  }

  bool hasFailed() const { return !allLanes(!board->failed); }

  // Makes way for the next call, once all blocks of this kernel have started.
  void advance() const { board->sequence = sequence; }

  void end(bool succeeded) const { watch.end(succeeded); }

  void fence() const { fenceFor(spansGpus); }

 private:
  Board* const board;
  const Call& call;
  const Watch watch;
  const u64 sequence;
  const bool isPosted;
  const bool hadFailed;
  const bool spansGpus;
  const u32 rank;
  const bool hasPeer;  // whether this lane stands for a rank
  Board* const peer;

  bool exchange(const Buffers& own, Buffers* all) const {
    if (hasPeer && !isPosted) post(peer->posts[sequence % 2][rank], own);
    volatile Post& their = board->posts[sequence % 2][threadIdx.x];
    auto hasPosted = [&] { return !hasPeer | (their.sequence == sequence) | board->failed; };
    if (!watch.await(hasPosted, threadIdx.x, blockIdx.x == 0)) return false;
    fence();
    u64 signature = their.signature;
    u64 count = their.count;
    Buffers buffers = {their.buffers.send, their.buffers.recv, their.buffers.factor};
    if (hasFailed()) return false;
    all[threadIdx.x] = buffers;
    bool agrees = !hasPeer || (signature == call.signature && count == call.count);
    if (allLanes(agrees)) return true;
    watch.reportMismatch(agrees, threadIdx.x, signature, count);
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
};
