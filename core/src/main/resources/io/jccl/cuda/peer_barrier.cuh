// Synchronises the direct kernels of ranks that are threads. A rank posts a header for its call in
// every rank's device comm, and waits until its own has every rank's header. If peers then use its
// buffers, it also waits until they have left the barrier. A block's first warp does all of this,
// with one lane for each rank.
//
// Failure is one sticky word in each device comm. A rank posts, fences and reads that word before
// it touches a peer's buffer. A rank that gives up sets the word, fences, and waits for the ranks
// that have posted. So either the peer sees the failure, or the owner waits for the peer.
#pragma once
#include "device_comm.cuh"

// Whether all other blocks of this kernel have done their share. Call this after __syncthreads.
bool isLastBlock(DeviceComm* comm, bool spansGpus) {
  fenceFor(spansGpus);
  if (gridDim.x == 1) return true;
  bool last = threadIdx.x != 0 || atomicInc(&comm->blocksDone, gridDim.x - 1) == gridDim.x - 1;
  if (!allLanes(last)) return false;
  fenceFor(spansGpus);
  return true;
}

// One block's part in the barrier of one call. A small call's time is a chain of memory latencies,
// so words that are needed together are read together.
class PeerBarrier {
 public:
  PeerBarrier(DeviceComm* comm, const KernelCallArgs& call)
      : comm(comm),
        call(call),
        spinWait{comm, comm->statuses, call},
        round(((volatile DeviceComm*)comm)->round + 1),
        isPosted(comm->postedRound == round),
        hadFailed(comm->failed),
        spansGpus(comm->spansGpus),
        rank(comm->rank),
        hasPeer(threadIdx.x < comm->ranks),
        peer(comm->peers[threadIdx.x % MAX_RANKS]) {}

  // Whether this thread found no failure when the call began.
  bool wasHealthy() const { return !hadFailed; }

  char* stagingArea() const { return comm->staged[round % 2]; }

  // Posts this rank's header, if it is healthy, and waits for all headers. Returns true, with each
  // rank's buffers in `all`, if all ranks made the same call.
  bool enter(const Buffers& own, Buffers* all, bool healthy) const {
    if (allLanes(healthy) && exchange(own, all)) return true;
    failAll();
    return false;
  }

  // Saves the many blocks of the next kernel from posting this call again.
  void markPosted() const { comm->postedRound = round; }

  // Signals that this rank is done with its peers' buffers, and waits until they are done with its
  // own. Call this after a fence. It ends with another fence.
  void leave(bool entered) const {
    if (hasPeer) peer->left[rank] = round;
    bool posted = hasPeer && (entered || comm->roundHeaders[round % 2][threadIdx.x].round == round);
    auto hasLeft = [&] { return !posted || comm->left[threadIdx.x] >= round; };
    if (!spinWait.await(hasLeft, threadIdx.x, entered, GRACE_NANOS)) failAll();
    fence();
  }

  bool hasFailed() const { return !allLanes(!comm->failed); }

  // Advances to the next round. All blocks of this kernel must have started.
  void advance() const { comm->round = round; }

  void end(bool succeeded) const { spinWait.end(succeeded); }

  void fence() const { fenceFor(spansGpus); }

 private:
  DeviceComm* const comm;
  const KernelCallArgs& call;
  const SpinWait spinWait;
  const u64 round;
  const bool isPosted;
  const bool hadFailed;
  const bool spansGpus;
  const u32 rank;
  const bool hasPeer;  // whether this lane polls a rank
  DeviceComm* const peer;

  bool exchange(const Buffers& own, Buffers* all) const {
    if (hasPeer && !isPosted) postHeader(peer->roundHeaders[round % 2][rank], own);
    volatile RoundHeader& their = comm->roundHeaders[round % 2][threadIdx.x];
    auto hasPosted = [&] { return !hasPeer | (their.round == round) | comm->failed; };
    if (!spinWait.await(hasPosted, threadIdx.x, blockIdx.x == 0)) return false;
    fence();
    u64 signature = their.signature;
    u64 count = their.count;
    Buffers buffers = {their.buffers.send, their.buffers.recv, their.buffers.factor};
    if (hasFailed()) return false;
    all[threadIdx.x] = buffers;
    bool agrees = !hasPeer || (signature == call.signature && count == call.count);
    if (allLanes(agrees)) return true;
    spinWait.reportMismatch(agrees, threadIdx.x, signature, count);
    return false;
  }

  void failAll() const {
    if (hasPeer) peer->failed = true;
  }

  // Every block posts the same values, so none depends on another being resident.
  void postHeader(volatile RoundHeader& location, const Buffers& own) const {
    location.signature = call.signature;
    location.count = call.count;
    location.buffers.send = own.send;
    location.buffers.recv = own.recv;
    location.buffers.factor = own.factor;
    fence();
    location.round = round;
  }
};
