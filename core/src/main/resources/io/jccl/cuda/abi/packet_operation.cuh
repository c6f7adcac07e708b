// The operations of a program that runs in packets. A hop's time is one chain of instructions, so a
// block decodes all operations before the data are due.
#pragma once
#include "low_latency.cuh"
#include "program.cuh"

// A thread has two words of every piece, one warp apart.
constexpr int THREAD_WORDS = 2;
typedef PacketWords<THREAD_WORDS> ThreadWords;

// Where the packets of the current chunk are, on one FIFO.
struct alignas(16) PacketRun {
  volatile Packet* packets;
  u32 flag;
  int peer;
};

// A piece in a run.
struct PacketPiece {
  u32 fifo : 8;
  u32 firstPacket : 24;
};

// An operation has at most one source in memory, which comes first. Absent addresses are null.
struct alignas(16) PacketOperation {
  const char* source;
  char* output;
  char* scratch;
  int length;  // of its block
  u8 mode;
  u8 receives;
  u8 sends;
  PacketPiece received[2];
  PacketPiece sent[2];
  bool sourceMoves;  // with the chunk, which scratch memory does not

  __forceinline__ void decode(const ProgramLaunch& launch, const ReduceCopy& operation,
                              char* scratchMemory) {
    source = output = scratch = nullptr;
    sent[0] = {};
    length = launch.lengthOf(operation);
    mode = operation.mode;
    receives = sends = sourceMoves = 0;
#pragma unroll 1
    for (u32 i = 0; i < operation.sources + operation.targets; i++) {
      const Operand operand = operation.operands()[i];
      const bool isSource = i < operation.sources;
      const u32 offset = operand.index() * launch.layout.chunkBytes;
      const bool isScratch = operand.area() == AREA_SCRATCH;
      char* address = isScratch ? scratchMemory + offset : launch.inBuffers(operand, operation);
      if (operand.area() == AREA_FIFO) {
        (isSource ? received[receives++] : sent[sends++]) = {operand.fifo(), offset / 8};
      } else if (isSource) {
        source = address, sourceMoves = !isScratch;
      } else {
        (isScratch ? scratch : output) = address;
      }
    }
  }
};

// The words of an operation's sources: that in memory, and those that it receives.
struct Terms {
  ThreadWords words[3];
  int first;
  int count;
};

// Sums of the common float types are inlined.
template <class T>
__forceinline__ ThreadWords reduceTerms(T, const ProgramLaunch&, u32, u64, const Terms& terms) {
  FloatSum<T, 2 * THREAD_WORDS> sum;
  u32 halves[2 * THREAD_WORDS];
#pragma unroll
  for (int i = 0; i < 3; i++) {
    memcpy(halves, terms.words + i, sizeof(halves));
    if (i >= terms.first && i < terms.first + terms.count) sum.add(halves);
  }
  sum.narrow(halves);
  ThreadWords result;
  memcpy(&result, halves, sizeof(halves));
  return result;
}

struct AnyReduction {};

__forceinline__ ThreadWords reduceTerms(AnyReduction, const ProgramLaunch& launch, u32 mode,
                                        u64 ownFactor, const Terms& terms) {
  __shared__ u64 factorsOfWarps[THREADS / 32][3];
  u64* factors = factorsOfWarps[threadIdx.x / 32];
  __syncwarp();
  const bool isUnscaled = laneOfWarp() == 0 && (mode & MODE_SCALES);
  if (laneOfWarp() < 3) factors[laneOfWarp()] = isUnscaled ? ownFactor : launch.unitFactor;
  __syncwarp();
  u64* words = receivedWords + threadIdx.x;
  ThreadWords result;
#pragma unroll
  for (int w = 0; w < THREAD_WORDS; w++) {
#pragma unroll
    for (int i = 0; i < 3; i++) words[i * THREADS] = terms.words[i].words[w];
    result.words[w] = reduceAnyWords(launch.arithmeticOf(mode), words + terms.first * THREADS,
                                     factors + terms.first, THREADS, terms.count);
  }
  return result;
}
