// Runs a collective's program over FIFOs: the schedules between machines, and the collectives of
// processes that share a GPU. In every chunk, a thread block has the same bytes of each data block,
// so thread blocks only depend on each other through the FIFOs.
#pragma once
#include "fifo.cuh"
#include "program.cuh"

// The state that a thread block keeps in shared memory.
struct BlockShared {
  FifoEndpoint** endpoints;
  char* scratch;
  u64 factor;
  u32 program[512];
  FifoConfig configs[MAX_STEP_FIFOS];
  FifoCursor fifos[MAX_STEP_FIFOS];
  Buffers addresses[MAX_RANKS];
};

// Runs one thread block's part of a program. Each FIFO of a step gets one thread, in the first two
// warps.
class ProgramRunner {
 public:
  ProgramRunner(const ProgramLaunch& launch, BlockShared& shared, const u32* program)
      : launch(launch),
        shared(shared),
        program(program),
        shareBytes(((launch.layout.chunkBytes + gridDim.x - 1) / gridDim.x + 127) & ~u64(127)),
        wait{launch.comm, launch.call} {}

  // Whether the program, or its single step, has succeeded here.
  bool run() const {
    u64 chunkBatches = launch.singleStep != 0
                           ? launch.chunkBatch + 1
                           : (launch.layout.chunks + CHUNKS_PER_BATCH - 1) / CHUNKS_PER_BATCH;
    u32 first = launch.singleStep != 0 ? launch.singleStep : sizeof(Preamble) / 4;
    u32 end = launch.singleStep != 0 ? first + stepAt(first).words : launch.programWords;
#pragma unroll 1
    for (u64 chunkBatch = launch.chunkBatch; chunkBatch < chunkBatches; chunkBatch++) {
#pragma unroll 1
      for (u32 at = first; at < end; at += stepAt(at).words) {
        const ProgramStep& step = stepAt(at);
#pragma unroll 1
        for (u64 chunk = step.firstChunk(launch.layout, chunkBatch);
             chunk < endOfBatch(launch.layout, chunkBatch); chunk++) {
          bool isLast = at + step.words == end && chunk + 1 == launch.layout.chunks;
          if (!runStep(step, chunk, isLast)) return false;
        }
      }
    }
    return true;
  }

 private:
  const ProgramLaunch& launch;
  BlockShared& shared;
  const u32* const program;
  const u64 shareBytes;  // of each chunk
  const SpinWait wait;

  const ProgramStep& stepAt(u32 at) const { return *(const ProgramStep*)(program + at); }

  bool runStep(const ProgramStep& step, u64 chunk, bool isLast) const {
    bool isPolling = threadIdx.x < (step.fifoCount + 31) / 32 * 32;
    if (!__syncthreads_and(!isPolling || enter(step, chunk))) return false;
    if (isLast) startKernelBehind();
    runOperations(step, chunk);
    if (threadIdx.x < step.fifoCount) shared.fifos[threadIdx.x].complete(true);
    __syncthreads();
    return true;
  }

  // Waits for the messages and the free slots, and checks or prepares their headers. A thread that
  // has no FIFO of its own gets a copy of the first, which it must not change.
  bool enter(const ProgramStep& step, u64 chunk) const {
    const bool isOwn = threadIdx.x < step.fifoCount;
    const FifoAccess& access = step.fifos()[isOwn ? threadIdx.x : 0];
    FifoEndpoint* end = shared.endpoints[access.endpoint];
    FifoCursor fifo(end, shared.configs + threadIdx.x, access.endpoint % 2, blockIdx.x, gridDim.x);
    const FifoConfig config = end->config;
    fifo.begin();
    shared.configs[threadIdx.x] = config;
    if (!allLanes(!launch.comm->failed) ||
        !wait.await([&] { return !isOwn || fifo.isReady(); }, fifo.peerRank())) {
      return false;
    }
    if (isOwn) fifo.updateMirror();
    if (fifo.isSending()) {
      const u64 chunkBytes = launch.layout.chunkBytes;
      u64 length = min(chunkBytes, launch.layout.length - chunk * chunkBytes);
      u64 bytes = access.pieces == 0 ? 0 : (access.pieces - 1) * chunkBytes + length;
      fifo.header = {launch.call.signature, launch.call.count, bytes, shared.factor};
    }
    shared.fifos[threadIdx.x] = fifo;
    return wait.checkCall(isOwn, fifo.peerRank(), launch.call.signature, fifo.header.signature,
                          fifo.header.count);
  }

  // Does this thread block's share of each operation. Ends with a __syncthreads, if it has done
  // anything.
  void runOperations(const ProgramStep& step, u64 chunk) const {
    const ChunkLayout& layout = launch.layout;
    u64 start = chunk * layout.chunkBytes;
    u64 end = min(start + min((blockIdx.x + 1) * shareBytes, layout.chunkBytes), layout.length);
#pragma unroll 1
    for (u64 at = start + blockIdx.x * shareBytes; at < end;) {
      u64 row = layout.lastRow == 0 ? 0 : at / layout.blockBytes;
      u64 blockBytes = row == layout.lastRow ? layout.lastBlockBytes : layout.blockBytes;
      u64 within = at - row * layout.blockBytes;
      u64 bytes = min(end - at, blockBytes - within);
      u64 offset = row * layout.rowStride + within;
      u64 limit = min((row + 1) * layout.rowStride, launch.call.bytes);
      const ReduceCopy* operation = step.operations();
#pragma unroll 1
      for (u32 i = 0; i < step.operationCount; i++, operation = operation->next()) {
        u64 first = offset + operation->block * blockBytes;
        if (first >= limit) continue;
        locate(*operation, offset, blockBytes, chunk, at - start);
        __syncthreads();
        reduceCopy({arithmeticOf(*operation),
                    min(bytes, limit - first),
                    {shared.addresses, int(operation->sources), 0},
                    {shared.addresses, int(operation->targets), 0},
                    threadIdx.x,
                    blockDim.x});
        __syncthreads();
      }
      at += bytes;
    }
  }

  void locate(const ReduceCopy& operation, u64 offset, u64 blockBytes, u64 chunk,
              u64 inChunk) const {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < operation.sources + operation.targets; i += blockDim.x) {
      Operand location = operation.operands()[i];
      Buffers own = launch.operands.buffers;
      own.factor = shared.factor;
      u64 scratchBlock = chunk % CHUNKS_PER_BATCH * ((const Preamble*)program)->scratchBlocks;
      char* address = location.area() == AREA_INPUT ? (char*)own.send : own.recv;
      if (location.area() == AREA_FIFO) {
        address = shared.fifos[location.fifo()].slot() +
                  location.index() * launch.layout.chunkBytes + inChunk;
        own.factor = shared.fifos[location.fifo()].header.extra;
      } else if (location.area() == AREA_SCRATCH) {
        address =
            shared.scratch + (scratchBlock + location.index()) * launch.layout.chunkBytes + inChunk;
      } else {
        address += launch.layout.partBytes == 0 ? offset + location.index() * blockBytes
                                              : offset + operation.block * blockBytes +
                                                    location.index() * launch.layout.partBytes;
      }
      if (i < operation.sources) {
        shared.addresses[i].send = address;
        shared.addresses[i].factor = own.factor;
      } else {
        shared.addresses[i - operation.sources].recv = address;
      }
    }
  }

  Arithmetic arithmeticOf(const ReduceCopy& operation) const {
    Arithmetic all = launch.operands.arithmetic;
    bool skipsFactors = all.op == OP_PRE_MUL_SUM && !(operation.mode & MODE_SCALES);
    return {all.type, skipsFactors ? OP_SUM : all.op,
            operation.mode & MODE_DIVIDES ? all.divisor : 0};
  }
};

KERNEL runProgram(const __grid_constant__ ProgramLaunch launch) {
  __shared__ BlockShared shared;
  const bool fits = launch.programWords <= sizeof(shared.program) / 4;
  if (fits) loadWords(shared.program, launch.program, launch.programWords);
  if (threadIdx.x == 0) {
    shared.endpoints = launch.comm->endpoints;
    shared.scratch = launch.comm->scratch;
  }
  awaitKernelAhead();
  if (threadIdx.x == 0) {
    shared.factor = launch.operands.factor(launch.call);
    if ((launch.call.flags & FLAG_FOLLOWS_STREAM_WAIT) && blockIdx.x == 0) {
      reportResumed(launch.call);
    }
  }
  __syncthreads();
  bool succeeded = ProgramRunner(launch, shared, fits ? shared.program : launch.program).run();
  endCall(launch.comm, launch.call, succeeded, gridDim.x);
}
