// A FIFO carries messages in order from one rank to another, through SLOTS slots. Messages are
// numbered from 1. Any number of thread blocks may share a message, and the last to be done with it
// passes it on, so the two ranks need not agree on their blocks. The other endpoint is a kernel, or
// the host's proxy for a rank of another machine (ProxyConnection.java).
//
// Memory model. A header is four packets. For data in a slot, each sending block releases its
// stores to the last one, which releases them to the receiver before it sends the header, and the
// receiver acquires the header. The count of released messages goes back in the same way.
#pragma once
#include "packet.cuh"

struct MessageHeader {
  u64 signature;
  u64 count;
  u64 bytes;  // in the slot
  u64 extra;  // a collective's factor, or the handle of a transfer that is not in the slot
};

struct alignas(64) FifoHeader {
  Packet signature, count, bytes, extra;

  void send(const MessageHeader& header, u32 flag) volatile {
    storePacket(&signature, header.signature, flag);
    storePacket(&count, header.count, flag);
    storePacket(&bytes, header.bytes, flag);
    storePacket(&extra, header.extra, flag);
  }

  // Kernels have no use for the length, which is for the proxy.
  bool receive(MessageHeader& header, u32 flag) const volatile {
    Packet packets[] = {loadPacket(&signature), loadPacket(&count), acquirePacket(&extra)};
    header = {packets[0].word(), packets[1].word(), 0, packets[2].word()};
    return packets[0].has(flag) & packets[1].has(flag) & packets[2].has(flag);
  }
};

// Lets a stream wait without a kernel. The owner's armStreamWait kernel writes `wanted` and clears
// `signaled`. The other endpoint sets it on reaching that message, and so does the host after a
// failure.
struct StreamWaitFlag {
  u64 wanted;
  u64 signaled;
};

// The words that a rank polls for the two FIFOs that it shares with a peer.
struct alignas(512) FifoControlBlock {
  FifoHeader headers[SLOTS];  // written by the peer
  u64 released;               // written by the peer: how many of our messages it is done with
  u64 revoked;                // written by the peer: it has failed, and revokes its exposed memory
  StreamWaitFlag arrival;
  StreamWaitFlag slotFree;
  u32 readers;  // how many of our thread blocks may be reading the peer's exposed memory
};

// The constants of an endpoint. Kernels copy them to shared memory, which spares their registers.
struct FifoConfig {
  volatile FifoControlBlock* local;
  volatile FifoControlBlock* remote;
  char* slots;
  volatile Packet* packets;      // the slots of the low-latency protocol
  const volatile u64* mappings;  // the sender's row of this rank's table of mappings
  volatile FifoControlBlock* ownWaitFlags;   // in host memory, in stream-wait mode
  volatile FifoControlBlock* peerWaitFlags;  // null unless the peer is in that mode
  u32 slotBytes;
  u32 slotPackets;
  int peer;
  u32 systemScope;  // whether fences must reach beyond this GPU
  u32 isOnHost;     // whether `local` is in host memory
};

// One endpoint of a FIFO, in the memory of its rank's GPU.
struct alignas(128) FifoEndpoint {
  FifoConfig config;

  // Written by this rank's kernels.
  alignas(128) volatile u64 completed;
  u32 arrivals[SLOTS];
  // Less than `completed` for a thread block that has sat out some calls.
  volatile u64 reached[MAX_THREAD_BLOCKS];

  // Reads of one word of host memory are serialised, at over a microsecond each. So only the first
  // thread block reads a control block there, and mirrors it here for the others.
  volatile u64 mirroredReleased;
  volatile FifoHeader mirroredHeaders[SLOTS];
};

// One thread block's access to an endpoint. Only one of its threads may change anything.
class FifoCursor {
 public:
  MessageHeader header;  // of the current message

  FifoCursor() = default;

  __forceinline__ FifoCursor(FifoEndpoint* end, const FifoConfig* config, bool sends, u32 block,
                             u32 blocks)
      : header{}, end(inGlobal(end)), config(config), block(block), blocks(blocks), sends(sends) {}

  // Moves to the message after the last one that this block has completed.
  void begin() { number = max(end->completed, end->reached[block]) + 1; }

  // Lets this block begin the next message before it has passed this one on.
  void claim() const { end->reached[block] = number; }

  // Moves on by some messages, which are then completed together with the last.
  void skip(u32 messages) { number += messages; }

  u64 messageNumber() const { return number; }
  int peerRank() const { return config->peer; }
  bool isSending() const { return sends; }
  char* slot() const { return config->slots + number % SLOTS * config->slotBytes; }

  volatile Packet* packets() const {
    return config->packets + u32(number) % SLOTS * config->slotPackets;
  }

  // Whether the message has arrived or, for a sender, its slot is free. With `further`, this asks
  // about a later message instead.
  __forceinline__ bool isReady(u32 further = 0) {
    if (sends) return isReleased(wanted(further)) & isCompleted(wanted(further));
    volatile FifoHeader* headers = readsMirror() ? end->mirroredHeaders : config->local->headers;
    return headers[wanted(further) % SLOTS].receive(header, wanted(further));
  }

  // Whether the receiver is done with all messages up to this one. Only the first block reads a
  // count in host memory, and mirrors it. The mirror is often far enough ahead to spare that read.
  bool isReleased(u64 message) const {
    if (config->isOnHost) {
      if (i64(acquire(&end->mirroredReleased)) >= i64(message)) return true;
      if (block != 0) return false;
    }
    const u64 released = acquire(&config->local->released);
    if (i64(released) < i64(message)) return false;
    if (config->isOnHost) {
      if (blocks > 1) release(false);
      end->mirroredReleased = released;
    }
    return true;
  }

  // Follows the wait for isReady.
  __forceinline__ void updateMirror() const {
    if (sends || !config->isOnHost || block != 0) return;
    if (blocks > 1) release(false);
    end->mirroredHeaders[number % SLOTS].send(header, number);
  }

  // Has the wait flag signaled when isReady(further) holds, which this returns.
  bool arm(u32 further, bool signalsAtOnce) {
    volatile StreamWaitFlag& waitFlag =
        sends ? config->ownWaitFlags->slotFree : config->ownWaitFlags->arrival;
    waitFlag.signaled = 0;
    waitFlag.wanted = wanted(further);
    __threadfence_system();
    bool ready = signalsAtOnce || isReady(further);
    if (ready) waitFlag.signaled = 1;
    return ready;
  }

  // Follows a barrier after this block's last use of the message. The last block sends the header,
  // or frees the slot. A message whose data are in packets, or stay in place, needs no release, but
  // the block must then release this call's stores before it completes another message.
  __forceinline__ void complete(bool releases) const {
    claim();
    passOn(releases);
  }

  // Completes a message that the block has claimed.
  __forceinline__ void passOn(bool releases) const {
    if (blocks > 1) {
      if (releases) release(false);
      if (atomicInc(&end->arrivals[number % SLOTS], blocks - 1) != blocks - 1) return;
    }
    if (releases) release(config->systemScope);
    end->completed = number;
    if (!sends) {
      config->remote->released = number;
    } else if (releases) {
      sendHeader();
    }
    if (config->peerWaitFlags != nullptr) {
      __threadfence_system();
      volatile StreamWaitFlag& waitFlag =
          sends ? config->peerWaitFlags->arrival : config->peerWaitFlags->slotFree;
      if (i64(waitFlag.wanted) <= i64(number)) waitFlag.signaled = 1;
    }
  }

  // Sends the header of a message that needs no release.
  void sendHeader() const { config->remote->headers[number % SLOTS].send(header, number); }

  // A receiving block counts itself as a reader before it checks `isRevoked`. A failed sender
  // revokes its memory before it checks `hasReaders`.
  void addReader() const { atomicAdd((u32*)&config->local->readers, 1u); }

  void revoke() const {
    config->remote->revoked = 1;
    awaitStoresInFlight();
  }

  bool isRevoked() const { return config->local->revoked; }
  bool hasReaders() const { return config->remote->readers != 0; }
  void removeReader() const { atomicAdd((u32*)&config->local->readers, ~0u); }

 private:
  FifoEndpoint* end;
  const FifoConfig* config;
  u64 number;
  u32 block;
  u32 blocks;
  bool sends;

  bool readsMirror() const { return config->isOnHost && block != 0; }

  // A receiver may release packets before a sending block that has none of them has even started.
  // That block must still count itself in, before the next message of the slot uses the counter.
  bool isCompleted(u64 message) const {
    return blocks == 1 || i64(acquire(&end->completed)) >= i64(message);
  }

  // The message that must have arrived, or have been released. It may be below 1.
  u64 wanted(u32 further) const { return number + further - (sends ? SLOTS : 0); }
};
