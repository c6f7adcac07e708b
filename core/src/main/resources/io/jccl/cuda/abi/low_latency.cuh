// The low-latency protocol of direct collectives. Ranks push their data to each other in packets,
// beside the header. So a round costs one trip over the link, and no fence. See packet.cuh and
// channel.cuh for the memory model.
//
// A block has a group of threads for each rank, which exchanges the channel's share with that rank.
// Each thread has N words of it, and the group of the rank itself reduces. A small call's time is
// one chain of instructions and loads, so all addresses are worked out before the data are due.
#pragma once
#include "channel.cuh"

// The words that a worker has received, by rank, and the factor of each rank.
__shared__ u64 receivedWords[PACKETS_PER_THREAD * THREADS];
__shared__ u64 receivedFactors[MAX_RANKS];

// Sums a thread's words, which are `stride` apart, over some ranks, whose words are N times as far.
template <class T, int N>
__forceinline__ void sumWords(PacketWords<N>& result, const u64* words, u32 stride, int count) {
  FloatSum<T, 2 * N> sum;
  u32 halves[2 * N];
#pragma unroll 2
  for (int rank = 0; rank < count; rank++, words += N * stride) {
#pragma unroll
    for (int i = 0; i < N; i++) memcpy(halves + 2 * i, words + i * stride, 8);
    sum.add(halves);
  }
  sum.narrow(halves);
  memcpy(result.words, halves, sizeof(halves));
}

__noinline__ u64 reduceAnyWords(Arithmetic arithmetic, const u64* words, const u64* factors,
                                u32 stride, int count) {
  return withType(arithmetic.type, [&](auto tag) {
    typedef decltype(tag) T;
    constexpr int LANES = 8 / sizeof(typename T::Stored);
    Reduction<T, LANES> reduction(arithmetic.op);
    Pack<typename T::Stored, LANES> pack;
#pragma unroll 1
    for (int i = 0; i < count; i++) {
      memcpy(&pack, &inShared(words)[i * stride], 8);
      reduction.add(pack, inShared(factors)[i]);
    }
    pack = reduction.result(arithmetic.divisor);
    u64 word;
    memcpy(&word, &pack, 8);
    return word;
  });
}

// Waits for the headers that a few polls have not found, or reports those that differ.
__noinline__ bool awaitHeaders(const ChannelConfig& config, const DirectCall& call, u32 index) {
  Channel channel(config, call, index);
  bool healthy = __syncthreads_and(channel.begin());
  if (healthy && inFirstWarp()) {
    u64 header[] = {call.info.signature, call.info.count, 0};
    healthy = channel.receiveHeader(header);
    if (channel.hasPeer()) receivedFactors[threadIdx.x] = header[FACTOR];
  }
  healthy = __syncthreads_and(healthy);
  if (!healthy) channel.revoke();
  return healthy;
}

// Runs one block's share of a call. IS_PAIR is for an all-reduce of two ranks in one round. Each
// thread then adds the words that it has sent, so the block needs only the peer's group.
template <int N, bool IS_PAIR = false>
class LowLatencyRound {
 public:
  // Reads only constants, so it may run before the previous kernel has ended.
  __forceinline__ LowLatencyRound(const ChannelConfig& config, const DirectCall& call, u32 index,
                                  u32 share)
      : config(config),
        call(call),
        index(index),
        stride(u32(call.plan.tileBytes) / (8 * N)),
        peer(!IS_PAIR               ? __umulhi(N * threadIdx.x, call.plan.tileReciprocal)
             : threadIdx.x < stride ? 1 - config.rank
                                    : config.ranks),
        word(IS_PAIR ? threadIdx.x : threadIdx.x - peer * stride),
        memory(inGlobal(config.comm)->peers[peer % MAX_RANKS]) {
    const DirectPlan& plan = call.plan;
    const u32 rank = config.rank;
    const u32 offset = share * u32(plan.tileBytes) + 8 * word;
    input = call.operands.buffers.send + (IS_PAIR ? offset : u32(call.sendOffset(peer) + offset));
    output = call.operands.buffers.recv + (IS_PAIR ? offset : u32(call.recvOffset(peer) + offset));
    left = int(IS_PAIR ? plan.pieceBytes : call.lengthOf(peer)) - int(offset);
    firstSlot = index * config.channelBytes + sizeof(ChannelFlags) + word * sizeof(Packet);
    cell = peer * N * stride + word;

    const bool isOther = peer != rank && peer < config.ranks;
    const bool feedsUs = plan.sources.has(peer) && call.isWorker(rank);
    const bool sharesResult = call.hasTwoRounds() && isOther;
    roles = (isOther && word <= FACTOR) * HAS_HEADER +
            (plan.sources.has(rank) && call.isWorker(peer)) * LOADS + isOther * IS_OTHER +
            (feedsUs && isOther) * RECEIVES + (feedsUs && call.gathers()) * PLACES +
            (peer == rank && call.isWorker(rank) && !call.gathers()) * REDUCES +
            plan.targets.has(rank) * IS_TARGET +
            (sharesResult && call.isWorker(rank) && plan.targets.has(peer)) * SENDS_RESULT +
            (sharesResult && call.isWorker(peer) && plan.targets.has(rank)) * RECEIVES_RESULT;
    if (IS_PAIR) {
      roles = isOther * (LOADS + IS_OTHER + RECEIVES + REDUCES + (word <= FACTOR) * HAS_HEADER);
    }
    computeNow(input), computeNow(output), computeNow(left);
    computeNow(firstSlot), computeNow(cell), computeNow(roles);
  }

  // `isLast` lets the stream's next kernel start early.
  __forceinline__ bool run(bool isLast) {
    const u64 round = config.comm->channels[index].round + 1;
    const bool healthy = !config.comm->failed;
    if (roles & LOADS) data.load(input, stride, left);
    const u64 field = word == SIGNATURE ? call.info.signature
                      : word == COUNT   ? call.info.count
                      : word == FACTOR  ? call.operands.factor(call.info)
                                        : 0;
    if (mustRefresh(round, 2)) Channel::refresh(config, index, round);
    flag = round;
    const u32 slot = firstSlot + flag % 2 * config.slotBytes();
    to = (volatile Packet*)(memory.outbound + slot) + HEADER_PACKETS;
    from = (volatile Packet*)(memory.inbound + slot) + HEADER_PACKETS;
    if (healthy && (roles & HAS_HEADER)) storePacket(to - HEADER_PACKETS, field, flag);
    if (healthy && (roles & (LOADS | IS_OTHER)) == (LOADS | IS_OTHER)) data.send(to, stride, flag);
    if (IS_PAIR && roles != 0) {
      publish(config.rank * N * stride + word);
      if (word == FACTOR) receivedFactors[config.rank] = field;
    }

    if (!receiveFirstRound(healthy, field)) return false;
    if (isLast) startKernelBehind();
    if (threadIdx.x == 0) config.comm->channels[index].round = round;
    if (roles & REDUCES) reduce();
    if (!IS_PAIR && call.hasTwoRounds()) return runSecondRound();
    if (roles & (REDUCES | PLACES)) data.store(output, stride, left);
    return true;
  }

 private:
  enum Role {
    HAS_HEADER = 1,  // exchanges one field of the header
    LOADS = 2,       // loads the piece of the input that is for its peer
    IS_OTHER = 4,    // has a peer that is not the rank itself
    RECEIVES = 8,
    PLACES = 16,  // stores its peer's piece in the output
    REDUCES = 32,
    IS_TARGET = 64,
    SENDS_RESULT = 128,
    RECEIVES_RESULT = 256
  };

  const ChannelConfig& config;
  const DirectCall& call;
  const u32 index;   // of the channel
  const u32 stride;  // the threads of a group
  const u32 peer;
  const u32 word;  // this thread's first
  const PeerChannels memory;
  const char* input;
  char* output;
  int left;
  u32 firstSlot;
  u32 cell;  // in receivedWords
  u32 roles;
  u32 flag;
  volatile Packet* to;
  volatile Packet* from;
  PacketWords<N> data = {};

  __forceinline__ void publish(u32 at) const {
#pragma unroll
    for (int i = 0; i < N; i++) receivedWords[at + i * stride] = data.words[i];
  }

  // Ends with a barrier, after which all headers have matched.
  __forceinline__ bool receiveFirstRound(bool healthy, u64 field) {
    bool hasHeader = !(roles & HAS_HEADER);
    bool hasData = !(roles & RECEIVES);
    u64 theirs = field;
#pragma unroll 1
    for (int tries = 0; !(hasHeader && hasData) && tries < POLLS_BEFORE_BARRIER; tries++) {
      Packet header = {};
      if (!hasHeader) header = loadPacket(from - HEADER_PACKETS);
      if (!hasData) hasData = data.poll(from, stride, flag);
      if (!hasHeader) hasHeader = header.has(flag), theirs = header.word();
    }
    if (peer < config.ranks) publish(cell);
    if (word == FACTOR && peer < config.ranks) receivedFactors[peer] = theirs;
    const bool agrees = hasHeader && (word == FACTOR || theirs == field);
    if (__syncthreads_and(healthy && agrees && hasData)) return true;
    if (!awaitHeaders(config, call, index)) return false;
    hasData = awaitData(hasData);
    if (peer < config.ranks) publish(cell);
    return __syncthreads_and(hasData);
  }

  __forceinline__ bool awaitData(bool hasData) {
    auto poll = [&] { return hasData || (hasData = data.poll(from, stride, flag)); };
    return SpinWait{config.comm, call.info}.await(poll, peer);
  }

  // Reduces this thread's words of all sources, in rank order.
  __forceinline__ void reduce() {
    const Arithmetic& how = call.operands.arithmetic;
    const int first = IS_PAIR ? 0 : call.plan.sources.first();
    const int count = IS_PAIR ? 2 : call.plan.sources.size();
    const u64* words = receivedWords + first * N * stride + word;
    const bool adds = how.op == OP_SUM && how.divisor == 0 && count > 1;
    if (adds && how.type == TYPE_FLOAT32) return sumWords<Float32>(data, words, stride, count);
    if (adds && how.type == TYPE_BFLOAT16) return sumWords<BFloat16>(data, words, stride, count);
    if (adds && how.type == TYPE_FLOAT16) return sumWords<Float16>(data, words, stride, count);
#pragma unroll
    for (int i = 0; i < N; i++, words += stride) {
      data.words[i] = onlyCopies(how, count)
                          ? *words
                          : reduceAnyWords(how, words, receivedFactors + first, N * stride, count);
    }
  }

  __forceinline__ bool runSecondRound() {
    if (roles & REDUCES) publish(cell);
    __syncthreads();
    if (roles & SENDS_RESULT) {
#pragma unroll
      for (int i = 0; i < N; i++) {
        data.words[i] = receivedWords[(config.rank * N + i) * stride + word];
      }
      data.send(to + config.roundPackets, stride, flag);
    }
    from += config.roundPackets;
    const bool hasArrived = awaitData(!(roles & RECEIVES_RESULT));
    if (hasArrived && (roles & IS_TARGET) && (roles & (REDUCES | RECEIVES_RESULT))) {
      data.store(output, stride, left);
    }
    return __syncthreads_and(hasArrived);
  }
};
