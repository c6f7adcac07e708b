// Runs a short collective's program in packets, so that a hop costs one trip and no fence. The
// program is one step, whose operations run in order. A thread takes its words of every piece
// through all operations of a channel, and waits for no other thread.
//
// All that a FIFO carries for a chunk lies side by side, in one slot or in all of them, and has the
// flag of its first message. So a chunk needs credits and headers only once. The last warp handles
// them, and no thread uses a packet before all headers have matched. packet.cuh has the memory model.
#pragma once
#include "packet_operation.cuh"

struct PacketShared {
  u64 factor;
  volatile bool haveHeadersMatched;
  PacketRun runs[PACKET_FIFOS];
  FifoConfig configs[PACKET_FIFOS];
  FifoCursor fifos[PACKET_FIFOS];
  FifoAccess accesses[PACKET_FIFOS];
  u32 fifoCount;
  u32 firstOfChannel[MAX_CHANNELS + 1];
  PacketOperation operations[PACKET_OPERATIONS];
};

// Runs operations on one thread's words of a chunk.
template <class T>
class WordRunner {
 public:
  __forceinline__ WordRunner(const ProgramLaunch& launch, const PacketShared& shared, u32 chunk,
                             u32 word)
      : launch(launch), shared(shared), word(word), chunkOffset(chunk * launch.layout.chunkBytes) {}

  // Returns false if the rank has failed.
  __forceinline__ bool run(const PacketOperation& operation) const {
    const int left = operation.length - int(chunkOffset + 8 * word);
    const bool hasOwn = operation.source != nullptr;
    Terms terms = {{}, !hasOwn, hasOwn + operation.receives};
    const char* source = operation.source + operation.sourceMoves * chunkOffset;
    if (hasOwn) terms.words[0].load(source + 8 * word, 32, left);
    const PacketRun next = shared.runs[operation.sent[0].fifo];
    volatile Packet* to = next.packets + operation.sent[0].firstPacket + word;
    const u32 sends = operation.sends;
    const u32 mode = operation.mode;
    const bool copies = terms.count == 0 || onlyCopies(launch.arithmeticOf(mode), terms.count);
    if (operation.receives != 0 && !receive(operation, terms)) return false;

    ThreadWords result = terms.words[0];
    if (!copies) {
      result = reduceTerms(T(), launch, mode, shared.factor, terms);
    } else if (!hasOwn) {
      result = terms.words[1];
    }
    if (sends > 0) result.send(to, 32, next.flag);
    if (sends > 1) {
      const PacketRun& other = shared.runs[operation.sent[1].fifo];
      result.send(other.packets + operation.sent[1].firstPacket + word, 32, other.flag);
    }
    if (operation.output != nullptr) result.store(operation.output + chunkOffset + 8 * word, 32, left);
    if (operation.scratch != nullptr) result.store(operation.scratch + 8 * word, 32, left);
    return true;
  }

 private:
  const ProgramLaunch& launch;
  const PacketShared& shared;
  const u32 word;
  const u32 chunkOffset;

  __forceinline__ bool receive(const PacketOperation& operation, Terms& terms) const {
    const bool hasTwo = operation.receives == 2;
    const PacketRun first = shared.runs[operation.received[0].fifo];
    const PacketRun second = shared.runs[operation.received[hasTwo].fifo];
    const volatile Packet* fromFirst = first.packets + operation.received[0].firstPacket + word;
    const volatile Packet* fromSecond = second.packets + operation.received[hasTwo].firstPacket + word;
    int latePeer = -1;
    auto haveArrived = [&] {
      const bool hasFirst = terms.words[1].poll(fromFirst, 32, first.flag);
      const bool hasSecond = terms.words[2].poll(fromSecond, 32, second.flag, hasTwo * THREAD_WORDS);
      latePeer = !hasFirst ? first.peer : !hasSecond ? second.peer : -1;
      return hasFirst & hasSecond & shared.haveHeadersMatched;
    };
    return SpinWait{launch.comm, launch.call}.await(haveArrived, latePeer);
  }
};

// The warps take turns at the channels, and at their words. All ranks go through the words in the
// same order, so they need not have equally many blocks.
template <class T>
__forceinline__ bool runWords(const ProgramLaunch& launch, const PacketShared& shared, u32 chunk) {
  const u32 warps = blockDim.x / 32 - 1;
#pragma unroll 1
  for (u32 turn = blockIdx.x * warps + threadIdx.x / 32;; turn += gridDim.x * warps) {
    const u32 round = launch.channels == 1 ? turn : turn / launch.channels;
    const u32 channel = turn - round * launch.channels;
    const u32 firstWord = round * 32 * THREAD_WORDS;
    if (8 * firstWord >= launch.layout.chunkBytes) return true;
    const WordRunner<T> runner(launch, shared, chunk, firstWord + laneOfWarp());
    const u32 end = shared.firstOfChannel[channel + 1];
#pragma unroll 1
    for (u32 i = shared.firstOfChannel[channel]; i < end; i++) {
      if (!runner.run(shared.operations[i])) return false;
    }
  }
}

__forceinline__ bool runWordsOfAnyType(const ProgramLaunch& launch, const PacketShared& shared,
                                       u32 chunk) {
  const Arithmetic& how = launch.operands.arithmetic;
  const bool adds = how.op == OP_SUM && how.divisor == 0;
  return adds && how.type == TYPE_FLOAT32    ? runWords<Float32>(launch, shared, chunk)
         : adds && how.type == TYPE_BFLOAT16 ? runWords<BFloat16>(launch, shared, chunk)
         : adds && how.type == TYPE_FLOAT16  ? runWords<Float16>(launch, shared, chunk)
                                             : runWords<AnyReduction>(launch, shared, chunk);
}

// The last warp's view of the program's FIFOs. Each lane has one of them, or none.
class PacketFifos {
 public:
  __forceinline__ PacketFifos(const ProgramLaunch& launch, PacketShared& shared)
      : launch(launch),
        shared(shared),
        config(shared.configs[laneOfWarp()]),
        fifo(shared.fifos[laneOfWarp()]) {}

  // Reads only constants, so it may run before the previous kernel has ended.
  __forceinline__ void describe(const ProgramStep& step) const {
    const FifoAccess access = step.fifos()[laneOfWarp() < step.fifoCount ? laneOfWarp() : 0];
    FifoEndpoint* end = launch.comm->endpoints[access.endpoint];
    shared.fifoCount = step.fifoCount;
    shared.accesses[laneOfWarp()] = access;
    fifo = FifoCursor(end, &config, access.endpoint % 2, blockIdx.x, gridDim.x);
    config = end->config;
  }

  // Waits for the slots of all messages that a chunk sends.
  __forceinline__ bool open() const {
    const bool isHealthy = !launch.comm->failed;
    fifo.begin();
    const u64 first = fifo.messageNumber();
    shared.runs[laneOfWarp()] = {launch.messages == 1 ? fifo.packets() : config.packets, u32(first),
                                 config.peer};
    shared.haveHeadersMatched = false;
    const bool sends = isUsed() && fifo.isSending();
    if (fifo.isSending()) fifo.skip(launch.messages - 1);
    auto canGoOn = [&] { return !sends || (fifo.isReady() | !isHealthy); };
    return wait().await(canGoOn, config.peer) && allLanes(isHealthy);
  }

  __forceinline__ bool exchangeHeaders() const {
    if (isUsed() && fifo.isSending() && blockIdx.x == 0) sendHeaders();
    const bool receives = isUsed() && !fifo.isSending();
    if (!wait().await([&] { return !receives || fifo.isReady(); }, config.peer)) return false;
    if (!wait().checkCall(receives, config.peer, launch.call.signature, fifo.header.signature,
                          fifo.header.count)) {
      return false;
    }
    shared.haveHeadersMatched = true;
    if (receives) fifo.updateMirror(), fifo.skip(launch.messages - 1);
    return true;
  }

  __forceinline__ void complete(bool isLastChunk) const {
    if (isUsed()) fifo.complete(false);
    if (!isLastChunk) release(false);
  }

 private:
  const ProgramLaunch& launch;
  PacketShared& shared;
  FifoConfig& config;
  FifoCursor& fifo;

  bool isUsed() const { return laneOfWarp() < shared.fifoCount; }
  SpinWait wait() const { return {launch.comm, launch.call}; }

  // A peer with another call may wait for any of the messages.
  __forceinline__ void sendHeaders() const {
    const int used = shared.accesses[laneOfWarp()].pieces * launch.layout.chunkBytes / 8;
#pragma unroll 1
    for (u32 i = 0; i < launch.messages; i++) {
      const u64 number = fifo.messageNumber() + 1 - launch.messages + i;
      config.remote->headers[number % SLOTS].send({launch.call.signature, launch.call.count}, number);
      const int usedBefore = launch.messages == 1 ? 0 : number % SLOTS * config.slotPackets;
      if (mustRefresh(number, SLOTS)) refreshSlot(&config, number, used - usedBefore);
    }
  }
};

// Each thread decodes some operations. The program's words are followed by each one's position.
__forceinline__ void decodeOperations(const ProgramLaunch& launch, PacketShared& shared) {
  const u32 stepWords = ((const ProgramStep*)launch.program)->words;
  const u32 count = launch.programWords - stepWords;
  auto operationAt = [&](u32 i) -> const ReduceCopy& {
    return *(const ReduceCopy*)(launch.program + launch.program[stepWords + i]);
  };
#pragma unroll 1
  for (u32 i = threadIdx.x; i < count; i += blockDim.x - 32) {
    const ReduceCopy& operation = operationAt(i);
    if (i == 0 || operationAt(i - 1).channel != operation.channel) {
      shared.firstOfChannel[operation.channel] = i;
    }
    shared.operations[i].decode(launch, operation, launch.comm->scratch);
  }
  shared.firstOfChannel[launch.channels] = count;
}

KERNEL runPacketProgram(const __grid_constant__ ProgramLaunch launch) {
  __shared__ PacketShared shared;
  const PacketFifos fifos(launch, shared);
  const bool isLastWarp = threadIdx.x >= blockDim.x - 32;
  isLastWarp ? fifos.describe(*(const ProgramStep*)launch.program) : decodeOperations(launch, shared);
  awaitKernelAhead();
  if (threadIdx.x == 0) shared.factor = launch.operands.factor(launch.call);
  bool succeeded = true;
#pragma unroll 1
  for (u32 chunk = 0; succeeded && chunk < launch.layout.chunks; chunk++) {
    succeeded = __syncthreads_and(!isLastWarp || fifos.open());
    if (succeeded && isLastWarp) {
      succeeded = fifos.exchangeHeaders();
    } else if (succeeded) {
      succeeded = runWordsOfAnyType(launch, shared, chunk);
    }
    if (!succeeded) launch.comm->failed = true;
    succeeded = __syncthreads_and(succeeded);
    const bool isLast = chunk + 1 == launch.layout.chunks;
    if (succeeded && isLast) startKernelBehind();
    if (succeeded && isLastWarp) fifos.complete(isLast);
  }
  endCall(launch.comm, launch.call, succeeded, gridDim.x);
}
