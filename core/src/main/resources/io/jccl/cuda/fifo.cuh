// A FIFO carries messages in order from one rank to another, through SLOTS slots in the receiver's
// memory. Messages are numbered from 1. All thread blocks of a work item share each message, and
// the last to be done with it passes it on. The other endpoint is a kernel, or the host's proxy for
// a rank of another machine (ProxyConnection.java).
#pragma once
#include "device_comm.cuh"

struct alignas(64) FifoHeader {
  u64 number;  // written last, after a fence
  u64 signature;
  u64 count;
  u64 factor;
  u64 bytes;
  // For data that are not in the slot: an entry of FifoEndpoint::mappings, and an offset.
  u64 handle;
};

// Lets a stream wait without a kernel. The owner's armStreamWait kernel writes `wanted` and clears
// `signaled`. The other endpoint sets it on reaching that message, and so does the host after a
// failure.
struct StreamWaitFlag {
  u64 wanted;
  u64 signaled;
};

// The words that a rank polls for the two FIFOs that it shares with a peer. FifoControlBlock.java
// has the same layout.
struct alignas(CONTROL_BLOCK_BYTES) FifoControlBlock {
  FifoHeader headers[SLOTS];  // written by the peer
  u64 released;               // written by the peer: how many of our messages it is done with
  u64 revoked;                // written by the peer: it has failed, and revokes its exposed memory
  StreamWaitFlag arrival;
  StreamWaitFlag slotFree;
  u32 readers;  // how many of our thread blocks are reading the peer's exposed memory
};

// One endpoint of a FIFO, in the memory of its rank's GPU.
struct alignas(64) FifoEndpoint {
  // Written once, by DeviceCommMemory.java.
  volatile FifoControlBlock* local;
  volatile FifoControlBlock* remote;
  char* slots;
  u64 slotBytes;
  const volatile u64* mappings;  // where this process maps the peer's exposed memory; may be null
  volatile FifoControlBlock* ownWaitFlags;   // in host memory, in stream-wait mode
  volatile FifoControlBlock* peerWaitFlags;  // null unless the peer is in that mode
  int peer;
  u16 systemScope;  // whether fences must reach beyond this GPU
  u16 isOnHost;     // whether `local` is in host memory

  // Written by this rank's kernels.
  volatile u64 completed;
  u32 arrivals[SLOTS];
  // Less than `completed` for a thread block that has sat out some work items.
  volatile u64 reached[MAX_THREAD_BLOCKS];

  // Reads of one word of host memory are serialised, at over a microsecond each. So only the first
  // thread block reads a control block there, and mirrors it here for the others.
  volatile FifoHeader mirror[SLOTS];
};
static_assert(sizeof(FifoEndpoint) == ENDPOINT_BYTES, "Java has another size for an endpoint");

// One thread block's access to an endpoint for one message. A single thread holds it.
class FifoCursor {
 public:
  u64 factor;  // the sender's

  FifoCursor() = default;
  FifoCursor(FifoEndpoint* end, int role, u32 threadBlock)
      : factor(0),
        end(end),
        local(end->local),
        remote(end->remote),
        role(role),
        threadBlock(threadBlock),
        number(max(end->completed, end->reached[threadBlock]) + 1),
        slot(end->slots + number % SLOTS * end->slotBytes),
        systemScope(end->systemScope),
        isMirrored(end->isOnHost),
        peerWaitFlags(end->peerWaitFlags),
        isZeroCopy(false),
        peer(end->peer) {}

  bool receives() const { return role == ROLE_IN; }

  // Whether this message, and `further` messages after it, can be processed.
  bool isReady(u32 further = 0) const {
    volatile FifoHeader& own = local->headers[(number + further) % SLOTS];
    volatile u64* count = receives() ? &own.number : &local->released;
    if (readsMirror()) count = &end->mirror[receives() ? number % SLOTS : 0].number;
    return i64(acquire(count, systemScope && !readsMirror())) >= i64(wanted(further));
  }

  // Follows the wait: mirrors what has been read in host memory.
  void updateMirror(u64 signature, u64 count) const {
    if (!isMirrored || threadBlock != 0) return;
    volatile FifoHeader& copy = end->mirror[receives() ? number % SLOTS : 0];
    copy.signature = signature;
    copy.count = count;
    copy.factor = factor;
    release(false);
    if (i64(copy.number) < i64(wanted(0))) copy.number = wanted(0);
  }

  // Has the wait flag signaled when isReady(further) holds, which this returns.
  bool arm(u32 further, bool signalsAtOnce) const {
    volatile StreamWaitFlag& waitFlag =
        receives() ? end->ownWaitFlags->arrival : end->ownWaitFlags->slotFree;
    waitFlag.signaled = 0;
    waitFlag.wanted = wanted(further);
    __threadfence_system();
    bool ready = signalsAtOnce || isReady(further);
    if (ready) waitFlag.signaled = 1;
    return ready;
  }

  void fence() const { fenceFor(systemScope); }

  volatile FifoHeader& header() const {
    return (!receives()     ? remote->headers
            : readsMirror() ? end->mirror
                            : local->headers)[number % SLOTS];
  }

  // Follows the header to exposed memory. False if its owner has revoked that.
  bool beginZeroCopy(u64 handle) {
    isZeroCopy = true;
    atomicAdd((u32*)&local->readers, 1u);
    fence();
    u64 entry = handle >> HANDLE_SHIFT;
    slot = (char*)((entry == 0 ? 0 : end->mappings[entry]) + (handle - (entry << HANDLE_SHIFT)));
    return !local->revoked;
  }

  // Follows this thread block's last use of the message's data, successful or not.
  void finishAccess(u32 threadBlocks) const {
    // With several thread blocks and a slot, the fence of the last block has system scope instead.
    release(systemScope && (threadBlocks == 1 || isZeroCopy));
    if (isZeroCopy) atomicAdd((u32*)&local->readers, ~0u);
  }

  // Follows finishAccess. The last thread block hands the message to its receiver, or the slot to
  // its sender.
  void complete(u32 threadBlocks) const {
    if (role == ROLE_DRAIN) return;
    end->reached[threadBlock] = number;
    if (threadBlocks > 1) {
      if (atomicInc(&end->arrivals[number % SLOTS], threadBlocks - 1) != threadBlocks - 1) return;
      release(systemScope);
    }
    end->completed = number;
    (receives() ? remote->released : header().number) = number;
    if (peerWaitFlags != nullptr) {
      __threadfence_system();
      volatile StreamWaitFlag& waitFlag =
          receives() ? peerWaitFlags->slotFree : peerWaitFlags->arrival;
      if (i64(waitFlag.wanted) <= i64(number)) waitFlag.signaled = 1;
    }
  }

  // Either the peer's thread blocks see this, or hasReaders sees them.
  void revoke() const {
    remote->revoked = 1;
    fence();
  }

  bool hasReaders() const { return remote->readers != 0; }

  char* data() const { return slot; }

  int peerRank() const { return peer; }

 private:
  FifoEndpoint* end;
  volatile FifoControlBlock* local;
  volatile FifoControlBlock* remote;
  int role;
  u32 threadBlock;
  u64 number;
  char* slot;
  bool systemScope;
  bool isMirrored;
  volatile FifoControlBlock* peerWaitFlags;
  bool isZeroCopy;
  int peer;

  bool readsMirror() const { return isMirrored && threadBlock != 0; }

  // The message that must have arrived, or have been released. It may be below 1.
  u64 wanted(u32 further) const {
    return receives()           ? number + further
           : role == ROLE_DRAIN ? number - 1
                                : number + further - SLOTS;
  }
};
