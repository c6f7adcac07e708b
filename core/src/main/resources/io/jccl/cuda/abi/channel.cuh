// A channel joins one thread block of each rank. It has its own counters, flags and slots, so its
// blocks wait for no other block of their ranks.
//
// A call is one round of each channel that it uses. In every protocol, a block sends a header to
// all peers, and writes no output until all of their headers match its own. The first channel of a
// call depends only on the call's number, so ranks whose calls differ still meet there.
//
// Memory model. Rounds alternate between two slots of packets. A block that has finished round r
// has seen every peer's header for it, which the peer sent after its last load of round r - 1. So
// the block may overwrite the slot of round r - 1, and no credits are needed.
#pragma once
#include "direct_call.cuh"
#include "packet.cuh"

// The constants of a rank's channels. They are in the kernel's argument, which is fastest to read.
struct ChannelConfig {
  DeviceComm* comm;
  const volatile u64* mappings;  // a table of MAPPING_ENTRIES addresses for each rank
  u32 rank;
  u32 ranks;
  u32 channels;
  u32 systemScope;   // whether fences must reach beyond this GPU
  u32 roundPackets;  // the most packets that a peer sends in one round of a call
  u32 stagingBytes;  // the size of one staging slot
  u32 channelBytes;  // the size of what a peer writes on one channel, in this order:
                     // ChannelFlags, two slots of packets, and four staging slots

  u32 slotBytes() const { return (HEADER_PACKETS + 2 * roundPackets) * sizeof(Packet); }
};

struct alignas(128) ChannelFlags {
  u64 step;     // how often the peer has met us within calls
  u64 revoked;  // the round in which the peer has failed, or 0
};

// The packets with which a slot starts. The packets of a call's two rounds follow them.
enum HeaderField { SIGNATURE, COUNT, FACTOR, SEND_HANDLE, RECV_HANDLE };

// One thread's view of its block's channel, during one call. In the first warp, each lane talks to
// the peer whose rank is the lane's index.
class Channel {
 public:
  const ChannelConfig& config;
  const DirectCall& call;
  const SpinWait wait;
  const PeerChannels lanePeer;

  // Reads only constants, so it may run before the previous kernel has ended.
  __forceinline__ Channel(const ChannelConfig& config, const DirectCall& call, u32 index)
      : config(config),
        call(call),
        wait{config.comm, call.info},
        lanePeer(config.comm->peers[laneOfWarp()]),
        index(index) {}

  // Starts the round. Returns whether this thread finds the rank healthy.
  __forceinline__ bool begin() {
    round = config.comm->channels[index].round + 1;
    return !config.comm->failed;
  }

  // Precedes the round's first packet.
  __forceinline__ void refreshIfDue() const {
    if (mustRefresh(round, 2)) refresh(config, index, round);
  }

  static __noinline__ void refresh(const ChannelConfig& config, u32 index, u64 round) {
    for (u32 peer = 0; peer < config.ranks; peer++) {
      if (peer == config.rank) continue;
      refreshPackets(slotOf(config, config.comm->peers[peer].outbound, index, round), 0,
                     config.slotBytes() / sizeof(Packet), round);
    }
  }

  // Follows a barrier after `begin`.
  void advance() const {
    if (threadIdx.x == 0) config.comm->channels[index].round = round;
  }

  u32 flag() const { return round; }

  bool hasPeer() const { return threadIdx.x < config.ranks && threadIdx.x != config.rank; }

  // Returns the first of the four staging slots.
  char* staging(char* memory) const {
    return memory + (index + 1) * config.channelBytes - 4 * config.stagingBytes;
  }

  // Sends the first FIELDS fields of a header. Only the first warp calls this.
  template <int FIELDS>
  __forceinline__ void sendHeader(const u64 (&fields)[FIELDS]) const {
    if (!hasPeer()) return;
#pragma unroll
    for (int i = 0; i < FIELDS; i++) storePacket(header(lanePeer.outbound) + i, fields[i], flag());
  }

  // Replaces the fields by those of this lane's peer, if it has one. Returns whether all peers have
  // made the same call. A header that has handles is acquired, since their memory is read next.
  template <int FIELDS>
  __forceinline__ bool receiveHeader(u64 (&fields)[FIELDS]) const {
    const volatile Packet* theirs = header(lanePeer.inbound);
    auto hasArrived = [&] {
      if (!hasPeer()) return true;
      Packet packets[FIELDS];
#pragma unroll
      for (int i = 0; i < FIELDS; i++) {
        packets[i] = i == RECV_HANDLE ? acquirePacket(theirs + i) : loadPacket(theirs + i);
      }
      bool isComplete = true;
#pragma unroll
      for (int i = 0; i < FIELDS; i++) {
        fields[i] = packets[i].word();
        isComplete &= packets[i].has(flag());
      }
      // A peer with another call may send fewer fields.
      bool differs = fields[SIGNATURE] != call.info.signature || fields[COUNT] != call.info.count;
      bool hasCall = packets[SIGNATURE].has(flag()) && packets[COUNT].has(flag());
      return isComplete || (hasCall && differs);
    };
    return wait.await(hasArrived, threadIdx.x) &&
           wait.checkCall(hasPeer(), threadIdx.x, call.info.signature, fields[SIGNATURE],
                          fields[COUNT]);
  }

  u64 lastStep() const { return config.comm->channels[index].step; }

  // Waits until the blocks of all peers have reached this step too. Their earlier accesses then
  // come before this block's later ones: barrier, release, flag, acquire, barrier. The second
  // warp runs `meanwhile` between the two barriers.
  template <class Work>
  __forceinline__ bool meet(u64 step, u64 graceNanos, Work meanwhile) const {
    __syncthreads();
    if (threadIdx.x / 32 == 1) meanwhile();
    bool hasMet = true;
    if (inFirstWarp()) {
      release(config.systemScope);
      if (hasPeer()) flags(lanePeer.outbound).step = step;
      if (threadIdx.x == 0) config.comm->channels[index].step = step;
      bool isRevoked = false;
      auto hasReached = [&] {
        if (!hasPeer()) return true;
        Packet words = acquirePacket((const volatile Packet*)&flags(lanePeer.inbound));
        isRevoked = failsRound(words.high);
        return words.low >= step || isRevoked;
      };
      hasMet = wait.await(hasReached, threadIdx.x, graceNanos) && !isRevoked;
    }
    return __syncthreads_and(hasMet);
  }

  // Whether this lane's peer has failed, in this round or before.
  bool isRevoked() const { return hasPeer() && failsRound(flags(lanePeer.inbound).revoked); }

  // Tells all peers that this block has failed, and uses their buffers no more.
  void revoke() const {
    if (hasPeer()) flags(lanePeer.outbound).revoked = round;
  }

  // Follows `revoke`. Waits for the peers that may have missed it, until they have reached the step
  // or failed. Only the first warp calls this.
  void awaitUsersOfBuffers(u64 step) const {
    awaitStoresInFlight();
    bool hasEntered = hasPeer() && loadPacket(header(lanePeer.inbound)).has(flag());
    auto hasLeft = [&] {
      return !hasEntered || flags(lanePeer.inbound).step >= step || isRevoked();
    };
    wait.await(hasLeft, threadIdx.x, GRACE_NANOS);
  }

 private:
  const u32 index;
  u64 round;

  bool failsRound(u64 revoked) const { return revoked != 0 && revoked <= round; }

  volatile ChannelFlags& flags(char* memory) const {
    return *(volatile ChannelFlags*)inGlobal(memory + index * config.channelBytes);
  }

  volatile Packet* header(char* memory) const { return slotOf(config, memory, index, round); }

  static volatile Packet* slotOf(const ChannelConfig& config, char* memory, u32 index, u32 round) {
    u32 slot = sizeof(ChannelFlags) + round % 2 * config.slotBytes();
    return (volatile Packet*)(memory + (index * config.channelBytes + slot));
  }
};
