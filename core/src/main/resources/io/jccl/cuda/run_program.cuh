// Runs programs over FIFOs: schedules, transfers, and the collectives of processes.
//
// A launch has chains, which run concurrently, each on thread blocks of its own. A chain is a list
// of work items. In every chunk of an item, a thread block has the same bytes of each data block,
// so thread blocks only depend on each other through the FIFOs.
//
// A GPU gives its time to one process at a time, and a kernel that spins keeps it for milliseconds.
// So where processes share a GPU, the host launches each step by itself, after armStreamWait and a
// stream wait on the flags.
#pragma once
#include "fifo.cuh"
#include "program.cuh"

struct ProgramLaunch {
  DeviceComm* comm;
  // In host memory, in place of `workItems` if there are too many; else null.
  const KernelWork* spilled;
  u64 chainBlocks;  // how many blocks each chain has. Chain i starts with item i.
  KernelWork workItems[INLINE_WORK_ITEMS];
};

// The state that a thread block keeps in shared memory.
struct BlockShared {
  KernelWork work;
  FifoEndpoint* endpoints;
  char* scratch;
  u32 program[512];
  FifoCursor fifos[64];
  Buffers addresses[MAX_RANKS];
};

// Runs one thread block's part of one work item. Each FIFO of a step gets one thread, in the first
// two warps.
class ProgramRunner {
 public:
  ProgramRunner(DeviceComm* comm, BlockShared& shared, const u32* program, u32 threadBlock)
      : comm(comm),
        shared(shared),
        work(shared.work),
        program(program),
        threadBlock(threadBlock),
        shareBytes(((work.layout.chunkBytes + work.threadBlocks - 1) / work.threadBlocks + 127) &
                   ~u64(127)),
        spinWait{comm, comm->statuses + work.queueIndex, work.call} {}

  // Whether the item, or its single step, has succeeded here.
  bool run() const {
    u64 chunkBatches = work.singleStep != 0
                           ? work.chunkBatch + 1
                           : (work.layout.chunks + CHUNKS_PER_BATCH - 1) / CHUNKS_PER_BATCH;
    u32 first = work.singleStep != 0 ? work.singleStep : sizeof(Preamble) / 4;
    u32 end = work.singleStep != 0 ? first + stepAt(first).words : work.programWords;
#pragma unroll 1
    for (u64 chunkBatch = work.chunkBatch; chunkBatch < chunkBatches; chunkBatch++) {
#pragma unroll 1
      for (u32 at = first; at < end; at += stepAt(at).words) {
        const ProgramStep& step = stepAt(at);
#pragma unroll 1
        for (u64 chunk = step.firstChunk(work.layout, chunkBatch);
             chunk < endOfBatch(work.layout, chunkBatch); chunk++) {
          bool isLast = work.next == 0 && at + step.words == end && chunk + 1 == work.layout.chunks;
          if (!runStep(step, chunk, isLast)) return false;
        }
      }
    }
    return true;
  }

  // After a failure: makes sure that no peer reads the input any more.
  void revokeExposedInput() const {
    u32 drain = ((const Preamble*)program)->drain;
    if (drain == 0 || !inFirstWarp()) return;
    const ProgramStep& step = stepAt(drain);
    FifoCursor fifo = fifoOf(step, threadIdx.x);
    fifo.revoke();
    spinWait.await([&] { return !fifo.hasReaders(); }, -1, false, GRACE_NANOS);
  }

  // The last block of a call tells the host. If another item follows, all wait for that block.
  void finish() const {
    if (!inFirstWarp()) return;
    volatile GridBarrier& gridBarrier = comm->gridBarriers[work.queueIndex];
    u32 generation = work.callBlocks > 1 ? gridBarrier.generation : 0;
    release(false);
    __syncwarp();
    bool isLast = work.callBlocks == 1 || threadIdx.x != 0 ||
                  atomicInc((u32*)&gridBarrier.arrived, work.callBlocks - 1) == work.callBlocks - 1;
    if (allLanes(isLast)) {
      if (work.callBlocks > 1) release(false);
      spinWait.end(allLanes(!comm->failed));
      if (work.next != 0) {
        __threadfence_system();  // another block may report the next item's end
        if (work.callBlocks > 1) gridBarrier.generation = generation + 1;
      }
    } else if (work.next != 0) {
      auto hasEnded = [&] { return gridBarrier.generation != generation; };
      if (!spinWait.await(hasEnded, -1, false, 2 * GRACE_NANOS)) comm->failed = true;
      __threadfence();
    }
  }

  void reportAwake() const {
    if (work.singleStep != 0 && threadBlock == 0) spinWait.reportResumed();
  }

 private:
  DeviceComm* const comm;
  BlockShared& shared;
  const KernelWork& work;
  const u32* const program;
  const u32 threadBlock;
  const u64 shareBytes;  // of each chunk
  const SpinWait spinWait;

  const ProgramStep& stepAt(u32 at) const { return *(const ProgramStep*)(program + at); }

  // A thread that has no FIFO of its own gets a copy of the first, which it must not complete.
  FifoCursor fifoOf(const ProgramStep& step, u32 index) const {
    const FifoAccess& access = step.fifos()[index < step.fifoCount ? index : 0];
    return FifoCursor(shared.endpoints + work.firstEndpoint + access.end(), access.role(),
                      threadBlock);
  }

  bool runStep(const ProgramStep& step, u64 chunk, bool isLast) const {
    bool isPolling = threadIdx.x < (step.fifoCount + 31) / 32 * 32;
    bool entered = true;
    if (isPolling) {
      FifoCursor fifo = fifoOf(step, threadIdx.x);
      entered = enter(fifo, step, chunk);
      shared.fifos[threadIdx.x] = fifo;
    }
    entered = __syncthreads_and(entered);
    if (isLast) startKernelBehind();
    if (entered) runOperations(step, chunk);
    if (threadIdx.x < step.fifoCount) {
      FifoCursor fifo = shared.fifos[threadIdx.x];
      fifo.finishAccess(work.threadBlocks);
      if (entered) fifo.complete(work.threadBlocks);
    }
    __syncthreads();
    return entered;
  }

  // Waits for the messages and the free slots, and checks or writes their headers.
  bool enter(FifoCursor& fifo, const ProgramStep& step, u64 chunk) const {
    bool isOwn = threadIdx.x < step.fifoCount;
    auto isReady = [&] { return (!isOwn || fifo.isReady()) | comm->failed; };
    if (!spinWait.await(isReady, fifo.peerRank(), threadBlock == 0)) return false;
    volatile FifoHeader& header = fifo.header();
    bool reads = isOwn && fifo.receives();
    u64 signature = reads ? header.signature : work.expectedSignature;
    u64 count = reads ? header.count : work.call.count;
    fifo.factor = reads ? header.factor : 0;
    u64 handle = reads ? header.handle : 0;
    if (!allLanes(!comm->failed)) return false;
    if (isOwn && work.threadBlocks > 1) fifo.updateMirror(signature, count);
    bool agrees = signature == work.expectedSignature && count == work.call.count;
    if (!allLanes(agrees)) {
      spinWait.reportMismatch(agrees, fifo.peerRank(), signature, count);
      return false;
    }
    bool isReadable = handle == 0 || fifo.beginZeroCopy(handle);
    if (isOwn && threadBlock == 0) sign(header, step.fifos()[threadIdx.x], chunk);
    return isReadable;
  }

  void sign(volatile FifoHeader& header, const FifoAccess& access, u64 chunk) const {
    if (access.role() != ROLE_OUT && access.role() != ROLE_EXPOSE) return;
    u64 start = chunk * work.layout.chunkBytes;
    u64 length = min(work.layout.chunkBytes, work.layout.length - start);
    bool exposes = access.role() == ROLE_EXPOSE;
    header.signature = work.call.signature;
    header.count = work.call.count;
    header.factor = work.call.buffers.factor;
    header.bytes = exposes || access.argument == 0
                       ? 0
                       : (access.argument - 1) * work.layout.chunkBytes + length;
    u64 stride = work.layout.partBytes != 0 ? work.layout.partBytes : work.layout.blockBytes;
    header.handle = exposes ? work.handle + access.argument * stride + start : 0;
  }

  // Does this thread block's share of each operation. Ends with a __syncthreads, if it has done
  // anything.
  void runOperations(const ProgramStep& step, u64 chunk) const {
    const ChunkLayout& layout = work.layout;
    u64 start = chunk * layout.chunkBytes;
    u64 end = min(start + min((threadBlock + 1) * shareBytes, layout.chunkBytes), layout.length);
#pragma unroll 1
    for (u64 at = start + threadBlock * shareBytes; at < end;) {
      u64 row = layout.lastRow == 0 ? 0 : at / layout.blockBytes;
      u64 blockBytes = row == layout.lastRow ? layout.lastBlockBytes : layout.blockBytes;
      u64 within = at - row * layout.blockBytes;
      u64 bytes = min(end - at, blockBytes - within);
      u64 offset = row * layout.rowStride + within;
      u64 limit = min((row + 1) * layout.rowStride, work.call.bytes);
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
      Buffers own = work.call.buffers;
      u64 scratchBlock = chunk % CHUNKS_PER_BATCH * ((const Preamble*)program)->scratchBlocks;
      char* address = location.area() == AREA_INPUT ? (char*)own.send : own.recv;
      if (location.area() == AREA_FIFO) {
        address = shared.fifos[location.fifo()].data() + location.index() * work.layout.chunkBytes +
                  inChunk;
        own.factor = shared.fifos[location.fifo()].factor;
      } else if (location.area() == AREA_SCRATCH) {
        address =
            shared.scratch + (scratchBlock + location.index()) * work.layout.chunkBytes + inChunk;
      } else {
        address += work.layout.partBytes == 0 ? offset + location.index() * blockBytes
                                              : offset + operation.block * blockBytes +
                                                    location.index() * work.layout.partBytes;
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
    Arithmetic all = work.call.arithmetic;
    bool skipsFactors = all.op == OP_PRE_MUL_SUM && !(operation.mode & MODE_SCALES);
    return {all.type, skipsFactors ? OP_SUM : all.op,
            operation.mode & MODE_DIVIDES ? all.divisor : 0};
  }
};

void loadWords(void* target, const void* source, u32 words) {
  for (u32 i = threadIdx.x; i < words; i += blockDim.x) ((u32*)target)[i] = ((const u32*)source)[i];
}

KERNEL runProgram(const __grid_constant__ ProgramLaunch launch) {
  __shared__ BlockShared shared;
  DeviceComm* comm = launch.comm;
  const KernelWork* workItems = launch.spilled != nullptr ? launch.spilled : launch.workItems;
  u32 index = blockIdx.x / u32(launch.chainBlocks);
  u32 number = blockIdx.x % u32(launch.chainBlocks);
  if (threadIdx.x == 0) {
    shared.endpoints = comm->endpoints;
    shared.scratch = comm->scratch;
  }
  do {
    __syncthreads();
    loadWords(&shared.work, workItems + index, sizeof(KernelWork) / 4);
    __syncthreads();
    KernelWork& work = shared.work;
    if (number >= work.threadBlocks) return;
    bool fits = work.programWords <= sizeof(shared.program) / 4;
    if (fits) loadWords(shared.program, work.program, work.programWords);
    awaitKernelAhead();
    if (threadIdx.x == 0) work.call.buffers.factor = work.call.ownBuffers().factor;
    __syncthreads();

    ProgramRunner threadBlock(comm, shared, fits ? shared.program : work.program, number);
    threadBlock.reportAwake();
    if (!threadBlock.run()) {
      comm->failed = true;
      comm->peers[0]->failed = true;  // where a fused kernel looks, which may use our output
      threadBlock.revokeExposedInput();
    }
    __syncthreads();
    threadBlock.finish();
    index = work.next;
  } while (index != 0);
}

// One warp arms the wait flags of a single step's FIFOs, on which the stream then waits.
KERNEL armStreamWait(const __grid_constant__ ProgramLaunch launch) {
  DeviceComm* comm = launch.comm;
  const KernelWork& work = launch.workItems[0];
  const ProgramStep& step = *(const ProgramStep*)(work.program + work.singleStep);
  u32 further =
      endOfBatch(work.layout, work.chunkBatch) - step.firstChunk(work.layout, work.chunkBatch) - 1;
  bool isAborted = comm->failed || *comm->abort;
  int awaited = -1;
  for (u32 i = threadIdx.x; i < step.fifoCount; i += 32) {
    const FifoAccess& access = step.fifos()[i];
    FifoCursor fifo(comm->endpoints + work.firstEndpoint + access.end(), access.role(), 0);
    // The first header may show that no further message will come.
    bool isFirstReceive = work.chunkBatch == 0 && fifo.receives();
    if (!fifo.arm(isFirstReceive ? 0 : further, isAborted)) awaited = fifo.peerRank();
  }
  SpinWait spinWait{comm, comm->statuses + work.queueIndex, work.call};
  if (!allLanes(awaited < 0)) spinWait.reportStall(awaited);
}
