// The state that all of a rank's kernels share. The classes of io.jccl.cuda.abi lay out every
// struct that Java reads or writes, and the compiler checks each offset against them.
#pragma once
#include "reduce.cuh"

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_SM) void

// The words in host memory through which the kernels of one call queue report to the host.
// KernelStatus.java explains them.
struct alignas(256) KernelStatus {
  u64 finished, failed;
  u64 stalledAt, resumedAt, signature, count;
  u64 mismatchedPeer, ownSignature, ownCount, peerSignature, peerCount;
  int awaited[32];
  u64 timeoutNanos, holds;
};

// What every kernel knows of its call. CallFlag.java defines the bits of `flags`.
struct CallInfo {
  u64 sequence;  // 0 if the kernel must not report completion to the host
  u64 signature;
  u64 count;
  u64 bytes;
  u64 timeoutNanos;
  volatile KernelStatus* status;
  u32 queue;
  u32 flags;
};

// A collective's own buffers, and how it reduces them.
struct Operands {
  Arithmetic arithmetic;
  Buffers buffers;

  // Returns the factor, after loading it if the caller has left it in GPU memory.
  u64 factor(const CallInfo& call) const {
    bool isAddress = call.flags & FLAG_FACTOR_IN_MEMORY;
    return isAddress ? factorAt(arithmetic.type, (void*)buffers.factor) : buffers.factor;
  }
};

// The words through which the blocks of one call queue's kernel choose one of them for a job.
struct alignas(16) QueueState {
  u32 ended;       // how many blocks have ended
  u32 isReported;  // whether a warp is reporting a stall
  u32 isHeld;      // whether a block is reporting a failure
};

// The memory of the channels that a rank shares with a peer.
struct alignas(16) PeerChannels {
  char* inbound;   // written by the peer
  char* outbound;  // read by the peer
};

struct ChannelState {
  u64 round;  // how many calls the channel has run
  u64 step;   // how often it has met its peers within calls
};

struct FifoEndpoint;

// A rank's communicator state, in the memory of its GPU. A QueueState for each queue follows it.
struct alignas(128) DeviceComm {
  // Written once, by the host.
  PeerChannels peers[MAX_RANKS];
  volatile KernelStatus* groupStatuses[MAX_RANKS];  // of the ranks that share a fused kernel
  volatile u64* groupFailed;                        // whether any of those ranks has failed
  const volatile u64* abort;  // 0 until the rank fails, and then an ABORT_ state
  FifoEndpoint** endpoints;   // by index. One to another machine is null until its first use.
  char* scratch;

  // Written by this rank's kernels.
  volatile ChannelState channels[MAX_CHANNELS];
  volatile u64 failed;  // whether one of them has failed, which makes all later ones fail
  volatile u64 anyFailed;  // the word that groupFailed points to, in the group's first rank
  u32 hasReportedMismatch;

  QueueState& queueOf(const CallInfo& call) { return ((QueueState*)(this + 1))[call.queue]; }
};

// A handle names memory that a peer has exposed: an entry of a table of mappings in its top bits,
// and an offset. With entry 0, the offset is an address that all ranks can use. BufferHandle.java
// explains the table.
u64 entryOf(u64 handle) { return handle >> HANDLE_SHIFT; }

char* addressOf(u64 handle, const volatile u64* mappings) {
  u64 entry = entryOf(handle);
  return (char*)((entry == 0 ? 0 : mappings[entry]) + (handle - (entry << HANDLE_SHIFT)));
}

// Whether peers can follow one of this rank's handles. A graph may outlive the memory behind it.
bool isExposed(u64 handle, const volatile u64* ownMappings) {
  return handle != 0 && (entryOf(handle) == 0 || ownMappings[entryOf(handle)] != 0);
}

bool allLanes(bool condition) { return __all_sync(~0u, condition); }

u32 laneOfWarp() { return threadIdx.x % 32; }

bool inFirstWarp() { return threadIdx.x < 32; }

void loadWords(void* target, const void* source, u32 words) {
  for (u32 i = threadIdx.x; i < words; i += blockDim.x) ((u32*)target)[i] = ((const u32*)source)[i];
}
