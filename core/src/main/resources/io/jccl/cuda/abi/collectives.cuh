// The kernels of direct collectives. They serve threads and processes alike.
#pragma once
#include "low_latency.cuh"
#include "staged.cuh"
#include "zero_copy.cuh"

template <int CALLS>
struct DirectLaunch {
  ChannelConfig config;
  u64 callCount;
  DirectCall calls[CALLS];

  // The launch's blocks run consecutive channels, from the first call's first.
  u32 channelOfBlock() const {
    u32 channel = calls[0].firstChannel + blockIdx.x;
    return channel < config.channels ? channel : channel - config.channels;
  }
};

typedef DirectLaunch<1> SingleLaunch;
typedef DirectLaunch<GROUP_CALLS> GroupLaunch;

// Runs one block's share of a call that is too long for packets. Each header says whether peers can
// reach its rank's buffers. So all ranks choose zero-copy, or all stage, with no further message.
__forceinline__ bool runBulk(Channel& channel, u32 share, bool isLast) {
  __shared__ Buffers all[MAX_RANKS];
  __shared__ bool isZeroCopy, isAligned;
  const ChannelConfig& config = channel.config;
  const DirectCall& call = channel.call;
  bool healthy = channel.begin();
  const u64 step = channel.lastStep();
  const volatile u64* ownMappings = config.mappings + config.rank * MAPPING_ENTRIES;
  bool exposes = inFirstWarp() && (isExposed(call.sendHandle, ownMappings) &
                                   isExposed(call.recvHandle, ownMappings));
  channel.refreshIfDue();
  if (inFirstWarp()) {
    healthy = allLanes(healthy);
    exposes = allLanes(exposes) && healthy;
    u64 header[] = {call.info.signature, call.info.count, call.operands.factor(call.info),
                    exposes ? call.sendHandle : 0, call.recvHandle};
    if (healthy) channel.sendHeader(header);
    healthy = healthy && channel.receiveHeader(header);
    const bool isRevoked = channel.isRevoked();

    const bool allExpose = allLanes(header[SEND_HANDLE] != 0);
    Buffers buffers = {call.operands.buffers.send, call.operands.buffers.recv, header[FACTOR]};
    if (healthy && allExpose && channel.hasPeer()) {
      const volatile u64* mappings = config.mappings + threadIdx.x * MAPPING_ENTRIES;
      buffers.send = addressOf(header[SEND_HANDLE], mappings);
      buffers.recv = addressOf(header[RECV_HANDLE], mappings);
    }
    all[threadIdx.x] = buffers;
    healthy &= !isRevoked;
    // A buffer that peers do not use has a handle that leads nowhere, and is aligned.
    const bool allAligned = allLanes(hasAlignedPieces(call, buffers));
    if (threadIdx.x == 0) isZeroCopy = allExpose, isAligned = allAligned;
  }
  const bool hasEntered = __syncthreads_and(healthy);
  bool succeeded = hasEntered;
  if (succeeded && isZeroCopy) {
    runZeroCopy(call, all, config.rank, share, isAligned);
    if (isLast) startKernelBehind();
    succeeded = channel.meet(step + 1, GRACE_NANOS, [] {});
  } else if (succeeded) {
    succeeded = runStaged(channel, all, share, step, isLast);
  }
  if (succeeded) {
    channel.advance();
  } else if (inFirstWarp()) {
    config.comm->failed = true;
    channel.revoke();
    if (exposes && !hasEntered) channel.awaitUsersOfBuffers(step + 1);
  }
  return succeeded;
}

template <int N, bool IS_PAIR = false>
__forceinline__ void runPackets(const SingleLaunch& launch) {
  LowLatencyRound<N, IS_PAIR> round(launch.config, launch.calls[0], launch.channelOfBlock(),
                                    blockIdx.x);
  awaitKernelAhead();
  endCall(launch.config.comm, launch.calls[0].info, round.run(true), gridDim.x);
}

// The number is each thread's packets in a round. Fewer packets take less code, and so less time.
KERNEL lowLatency1(const __grid_constant__ SingleLaunch launch) { runPackets<1>(launch); }
KERNEL lowLatency2(const __grid_constant__ SingleLaunch launch) { runPackets<2>(launch); }
KERNEL lowLatency4(const __grid_constant__ SingleLaunch launch) { runPackets<4>(launch); }
KERNEL pairAllReduce1(const __grid_constant__ SingleLaunch launch) { runPackets<1, true>(launch); }
KERNEL pairAllReduce2(const __grid_constant__ SingleLaunch launch) { runPackets<2, true>(launch); }

KERNEL bulk(const __grid_constant__ SingleLaunch launch) {
  Channel channel(launch.config, launch.calls[0], launch.channelOfBlock());
  awaitKernelAhead();
  endCall(launch.config.comm, launch.calls[0].info, runBulk(channel, blockIdx.x, true), gridDim.x);
}

// Runs calls that share no buffer. A block goes through the calls that use its channel, so calls on
// different channels run side by side.
KERNEL collectiveGroup(const __grid_constant__ GroupLaunch launch) {
  const ChannelConfig& config = launch.config;
  const u32 index = launch.channelOfBlock();
  bool succeeded = true;
  bool isFirst = true;
  awaitKernelAhead();
#pragma unroll 1
  for (u32 i = 0; succeeded && i < launch.callCount; i++) {
    const DirectCall& call = launch.calls[i];
    const u32 share = index + (index < call.firstChannel ? config.channels : 0) - call.firstChannel;
    if (share >= call.plan.channels) continue;
    if (!isFirst) {
      // Between rounds, this stands in for the end of a kernel.
      release(config.systemScope);
      __syncthreads();
    }
    isFirst = false;
    if (call.plan.flags & FLAG_LOW_LATENCY) {
      succeeded = LowLatencyRound<PACKETS_PER_THREAD>(config, call, index, share).run(false);
    } else {
      Channel channel(config, call, index);
      succeeded = runBulk(channel, share, false);
    }
  }
  endCall(config.comm, launch.calls[launch.callCount - 1].info, succeeded, gridDim.x);
}
