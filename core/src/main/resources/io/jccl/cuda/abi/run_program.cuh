// Runs a collective's program through the FIFOs' slots. A thread block has the same bytes of every
// piece, so thread blocks only depend on each other through the FIFOs.
//
// A slice is one step for one chunk. While most warps of a block work on a slice, one warp passes on
// the messages of the slice before it, and another waits for those of the slice after it. So fences
// and polls cost no bandwidth. All warps then meet at a barrier.
#pragma once
#include "program.cuh"

constexpr u32 SLICES = 3;
constexpr u32 CACHED_STEP_WORDS = 256;
constexpr u32 POLL_PAUSE_NANOS = 100;

struct Slice {
  const ProgramStep* step;
  u32 iteration;
  u32 index;  // in the iteration's batch
  FifoConfig configs[MAX_STEP_FIFOS];
  FifoCursor fifos[MAX_STEP_FIFOS];

  int chunkOf(Timing timing, const ChunkLayout& layout) const {
    return timing.chunkAt(layout, iteration, index);
  }

  // Whether the step has a FIFO access with this index, and it is due.
  bool uses(u32 fifo, const ChunkLayout& layout) const {
    return fifo < step->fifoCount && chunkOf(step->fifos()[fifo].timing, layout) >= 0;
  }
};

// A slice's place in the order of a launch's slices.
struct SlicePosition {
  const u32* program;
  u32 iteration;
  u32 at;     // the word of the program at which the step starts
  u32 index;  // in the iteration's batch

  const ProgramStep& step() const { return *(const ProgramStep*)(program + at); }

  __forceinline__ void advance(const ProgramLaunch& launch) {
    if (++index < launch.layout.batch) return;
    index = 0;
    at += step().words;
    if (at < launch.programWords) return;
    at = 0;
    iteration++;
  }

  // Skips the slices in which nothing is due. A whole warp calls this.
  __forceinline__ void findDue(const ProgramLaunch& launch) {
#pragma unroll 1
    for (; iteration < launch.endIteration; advance(launch)) {
      const u32 lane = laneOfWarp();
      const bool isDue = lane < step().timingCount &&
                         step().timings()[lane].chunkAt(launch.layout, iteration, index) >= 0;
      if (!allLanes(!isDue)) return;
    }
  }
};

// The state that a thread block keeps in shared memory.
struct BlockShared {
  FifoEndpoint** endpoints;
  char* scratch;
  u64 factor;
  u32 shareBytes;       // of each piece
  volatile u32 worked;  // how many slices the first warp has finished
  u32 opened;           // how many slices the waiting warp has described
  SlicePosition next;   // the slice after those
  Slice slices[SLICES];
  u32 cache[SLICES * CACHED_STEP_WORDS];  // the whole program if it fits, or else each slice's step
  Buffers addresses[THREADS / 32 - CONTROL_WARPS][32];
};

// What the waiting warp tells the others at a barrier.
enum SliceState { NOT_READY, READY, READY_AND_LAST, ENDED, FAILED };

// The warp that finds the next slice, and waits until its messages have arrived and its slots are
// free. A lane has one FIFO at a time.
class SliceWaiter {
 public:
  __forceinline__ SliceWaiter(const ProgramLaunch& launch, BlockShared& shared)
      : launch(launch), shared(shared) {}

  // Reads only constants, so it may run before the previous kernel has ended.
  __forceinline__ void findFirst() const {
    const bool fits = launch.programWords <= SLICES * CACHED_STEP_WORDS;
    if (fits) copyWords(shared.cache, launch.program, launch.programWords);
    SlicePosition first = {fits ? shared.cache : launch.program, launch.firstIteration, 0, 0};
    first.findDue(launch);
    shared.next = first;
    shared.opened = 0;
  }

  // While the block works on a slice, the next one may depend on it. So this then waits only for as
  // long as the work lasts.
  __forceinline__ SliceState await(u32 started, bool isWorking) const {
    Slice& slice = shared.slices[started % SLICES];
    if (shared.opened == started) {
      if (hasOpenedAll()) return isWorking ? NOT_READY : ENDED;
      if (!open(slice, started)) return FAILED;
    }
    const SpinWait wait{launch.comm, launch.call};
#pragma unroll 1
    for (u32 lane = laneOfWarp(); lane - laneOfWarp() < slice.step->fifoCount; lane += 32) {
      const bool isUsed = slice.uses(lane, launch.layout);
      FifoCursor& fifo = slice.fifos[lane];
      auto isReady = [&] { return !isUsed || fifo.isReady(); };
      while (isWorking && !allLanes(isReady())) {
        if (!allLanes(shared.worked != started)) return NOT_READY;
        __nanosleep(POLL_PAUSE_NANOS);
      }
      const int peer = isUsed ? fifo.peerRank() : -1;
      if (!isWorking && !wait.await(isReady, peer)) return FAILED;
      if (isUsed) fifo.updateMirror();
      if (isUsed && fifo.isSending() && blockIdx.x == 0 && mustRefresh(fifo.messageNumber(), SLOTS)) {
        refreshSlot(slice.configs + lane, fifo.messageNumber(), 0);
      }
      if (!wait.checkCall(isUsed, peer, launch.call.signature, fifo.header.signature,
                          fifo.header.count)) {
        return FAILED;
      }
    }
    return hasOpenedAll() ? READY_AND_LAST : READY;
  }

 private:
  const ProgramLaunch& launch;
  BlockShared& shared;

  static void copyWords(u32* target, const u32* source, u32 words) {
    for (u32 i = laneOfWarp(); i < words; i += 32) target[i] = source[i];
    __syncwarp();
  }

  bool hasOpenedAll() const { return shared.next.iteration == launch.endIteration; }

  // Describes the slice, and takes its messages' numbers. Returns whether the rank is healthy.
  __forceinline__ bool open(Slice& slice, u32 number) const {
    const bool isHealthy = !launch.comm->failed;
    SlicePosition position = shared.next;
    const ProgramStep* step = &position.step();
    if (position.program == launch.program && step->words <= CACHED_STEP_WORDS) {
      u32* cached = shared.cache + number % SLICES * CACHED_STEP_WORDS;
      copyWords(cached, (const u32*)step, step->words);
      step = (const ProgramStep*)cached;
    }
    slice.step = step;
    slice.iteration = position.iteration;
    slice.index = position.index;
    __syncwarp();
#pragma unroll 1
    for (u32 lane = laneOfWarp(); lane < step->fifoCount; lane += 32) {
      const FifoAccess access = step->fifos()[lane];
      const int chunk = access.timing.chunkAt(launch.layout, position.iteration, position.index);
      if (chunk < 0) continue;
      FifoEndpoint* end = shared.endpoints[access.endpoint];
      FifoCursor fifo(end, slice.configs + lane, access.endpoint % 2, blockIdx.x, gridDim.x);
      const FifoConfig config = end->config;
      fifo.begin();
      fifo.claim();
      fifo.header = {launch.call.signature, launch.call.count, bytesOf(access, chunk), shared.factor};
      slice.configs[lane] = config;
      slice.fifos[lane] = fifo;
    }
    position.advance(launch);
    position.findDue(launch);
    shared.next = position;
    shared.opened = number + 1;
    return allLanes(isHealthy);
  }

  u64 bytesOf(const FifoAccess& access, u64 chunk) const {
    const u64 chunkBytes = launch.layout.chunkBytes;
    const u64 length = min(launch.layout.blockBytes, launch.call.bytes) - chunk * chunkBytes;
    return access.pieces == 0 ? 0 : (access.pieces - 1) * chunkBytes + min(chunkBytes, length);
  }
};

__forceinline__ void passMessagesOn(const ProgramLaunch& launch, const Slice& slice) {
#pragma unroll 1
  for (u32 lane = laneOfWarp(); lane < slice.step->fifoCount; lane += 32) {
    if (slice.uses(lane, launch.layout)) slice.fifos[lane].passOn(true);
  }
}

// Has each lane look up one source and one target, at some offset in their pieces.
__forceinline__ void locate(const ProgramLaunch& launch, const BlockShared& shared,
                            const Slice& slice, const ReduceCopy& operation, u64 chunk, u32 offset,
                            Buffers& located) {
  const u64 chunkBytes = launch.layout.chunkBytes;
  auto addressOf = [&](Operand operand) {
    const u32 scratchBlock = slice.index * launch.scratchBlocks + operand.index();
    return offset + (operand.area() == AREA_FIFO
                         ? slice.fifos[operand.fifo()].slot() + operand.index() * chunkBytes
                     : operand.area() == AREA_SCRATCH
                         ? shared.scratch + scratchBlock * chunkBytes
                         : launch.inBuffers(operand, operation) + chunk * chunkBytes);
  };
  if (laneOfWarp() < operation.sources) {
    const Operand source = operation.operands()[laneOfWarp()];
    located.send = addressOf(source);
    located.factor = !source.isUnscaled()        ? launch.unitFactor
                     : source.area() == AREA_FIFO ? slice.fifos[source.fifo()].header.extra
                                                  : shared.factor;
  }
  if (laneOfWarp() < operation.targets) {
    located.recv = addressOf(operation.operands()[operation.sources + laneOfWarp()]);
  }
}

// Does one warp's part of a slice. The operations are independent, and each costs as much as it has
// operands. The warps take equal, consecutive parts of that cost.
__forceinline__ void runOperations(const ProgramLaunch& launch, BlockShared& shared,
                                   const Slice& slice) {
  constexpr u32 WARP_BYTES = 32 * 16;
  const u32 warp = threadIdx.x / 32;
  const u32 warps = blockDim.x / 32 - CONTROL_WARPS;
  int before = -int(warp * slice.step->operandCount);  // the cost so far, from this warp's start
#pragma unroll 1
  for (auto operation = slice.step->operations(); before < int(slice.step->operandCount) &&
                                                  operation != slice.step->end();
       operation = operation->next()) {
    const int cost = warps * (operation->sources + operation->targets);
    const int from = max(-before, 0);
    const int to = min(int(slice.step->operandCount) - before, cost);
    before += cost;
    const int chunk = slice.chunkOf(operation->timing, launch.layout);
    if (before <= 0 || chunk < 0) continue;
    const u32 share = shared.shareBytes;
    auto offsetAt = [&](u32 part) {
      const u32 units = (share + WARP_BYTES - 1) / WARP_BYTES;
      return blockIdx.x * share + min(units * part / cost * WARP_BYTES, share);
    };
    const i64 left = launch.lengthOf(*operation) - i64(chunk) * launch.layout.chunkBytes;
    const u32 begin = offsetAt(from);
    const i64 end = min(left, i64(min(offsetAt(to), launch.layout.chunkBytes)));
    if (end <= begin) continue;
    Buffers* addresses = shared.addresses[warp];
    __syncwarp();
    locate(launch, shared, slice, *operation, chunk, begin, addresses[laneOfWarp()]);
    __syncwarp();
    reduceCopy({launch.arithmeticOf(operation->mode),
                u64(end - begin),
                {addresses, operation->sources, 0},
                {addresses, operation->targets, 0},
                laneOfWarp(),
                32});
  }
}

KERNEL runProgram(const __grid_constant__ ProgramLaunch launch) {
  __shared__ BlockShared shared;
  const u32 fromLast = (blockDim.x - 1 - threadIdx.x) / 32;
  const SliceWaiter waiter(launch, shared);
  if (fromLast == 0) waiter.findFirst();
  if (threadIdx.x == 0) {
    shared.endpoints = launch.comm->endpoints;
    shared.scratch = launch.comm->scratch;
    shared.shareBytes = ((launch.layout.chunkBytes + gridDim.x - 1) / gridDim.x + 127) & ~127u;
    shared.worked = 0;
  }
  awaitKernelAhead();
  if (threadIdx.x == 0) {
    shared.factor = launch.operands.factor(launch.call);
    if ((launch.call.flags & FLAG_FOLLOWS_STREAM_WAIT) && blockIdx.x == 0) {
      reportResumed(launch.call);
    }
  }
  __syncthreads();
  SliceState state = NOT_READY;
  bool hasWorked = false;
#pragma unroll 1
  for (u32 started = 0; state < ENDED; started += state != NOT_READY) {
    const bool isWorking = state != NOT_READY;
    if (state == READY_AND_LAST) startKernelBehind();
    state = NOT_READY;
    if (fromLast == 0) {
      state = waiter.await(started, isWorking);
    } else if (fromLast == 1) {
      if (hasWorked) passMessagesOn(launch, shared.slices[(started - isWorking - 1) % SLICES]);
    } else if (isWorking) {
      runOperations(launch, shared, shared.slices[(started - 1) % SLICES]);
      if (threadIdx.x == 0) shared.worked = started;
    }
    hasWorked = isWorking;
    state = SliceState(__syncthreads_count(laneOfWarp() < state));
  }
  endCall(launch.comm, launch.call, state == ENDED, gridDim.x);
}
