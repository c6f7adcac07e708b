// Runs a collective's program through the FIFOs' slots. A thread block has the same bytes of every
// piece, so thread blocks only depend on each other through the FIFOs.
//
// A slice is one step for one chunk. One warp of a block waits for each slice's messages, most warps
// do its work, and one passes its messages on. They follow each other through counters in shared
// memory, so polls and fences overlap with the work on other slices.
#pragma once
#include "program.cuh"

constexpr u32 SLICES = 3;
constexpr u32 CACHED_STEP_WORDS = 256;

struct Slice {
  const ProgramStep* step;
  u32 iteration;
  u32 index;  // in the iteration's batch
  bool isLast;
  bool followsLast;  // whether it may use what the slice before it has stored
  FifoConfig configs[MAX_STEP_FIFOS];
  FifoCursor fifos[MAX_STEP_FIFOS];
  char* slots[MAX_STEP_FIFOS];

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

// The state that a thread block keeps in shared memory. Slice n is in slices[n % SLICES].
struct BlockShared {
  FifoEndpoint** endpoints;
  char* scratch;
  u64 factor;
  u32 shareBytes;               // of each piece
  volatile u32 ready;           // how many slices may be worked on
  volatile bool isOver;         // whether no more will
  volatile u32 worked[SLICES];  // how many warps have finished the slices in each place
  volatile u32 passedOn;        // how many slices
  Slice slices[SLICES];
  u32 cache[SLICES * CACHED_STEP_WORDS];  // the whole program if it fits, or else each slice's step
  Buffers addresses[THREADS / 32 - CONTROL_WARPS][32];

  static u32 workingWarps() { return blockDim.x / 32 - CONTROL_WARPS; }

  // Whether all working warps have finished a slice, which may be below the first.
  bool isWorked(int slice) const {
    return slice < 0 || worked[slice % SLICES] >= (slice / SLICES + 1) * workingWarps();
  }
};

// Waits for another warp of the block, whose own waits all end. What that warp did before it made
// the condition true then comes before this warp's later accesses.
template <class Condition>
__forceinline__ void awaitWarp(Condition holds) {
  if (laneOfWarp() == 0) {
    for (u32 spin = 0; !holds(); spin++) __nanosleep(spin < 1024 ? 20 : 500);
    __threadfence_block();
  }
  __syncwarp();
}

// Precedes the store for which other warps wait. Returns whether this lane makes that store.
bool publishes() {
  __syncwarp();
  __threadfence_block();
  return laneOfWarp() == 0;
}

// Waits until a slice is ready, and returns it. Returns null if the launch has no such slice.
__forceinline__ const Slice* awaitSlice(const BlockShared& shared, u32 number) {
  awaitWarp([&] { return shared.isOver || shared.ready > number; });
  if (shared.ready <= number) return nullptr;
  const Slice* slice = shared.slices + number % SLICES;
  if (slice->isLast) startKernelBehind();
  return slice;
}

// The warp that finds each slice, and waits until its messages have arrived and its slots are free.
// A lane has one FIFO at a time.
class SliceWaiter {
 public:
  __forceinline__ SliceWaiter(const ProgramLaunch& launch, BlockShared& shared)
      : launch(launch), shared(shared), wait{launch.comm, launch.call} {}

  // Reads only constants, so it may run before the previous kernel has ended.
  __forceinline__ void findFirst() {
    const bool fits = launch.programWords <= SLICES * CACHED_STEP_WORDS;
    if (fits) copyWords(shared.cache, launch.program, launch.programWords);
    position = {fits ? shared.cache : launch.program, launch.firstIteration, 0, 0};
    position.findDue(launch);
  }

  // Returns whether all slices have become ready.
  __forceinline__ bool run() {
    bool isHealthy = true;
#pragma unroll 1
    for (u32 number = 0; isHealthy && position.iteration < launch.endIteration; number++) {
      awaitWarp([&] { return number - shared.passedOn < SLICES; });
      Slice& slice = shared.slices[number % SLICES];
      isHealthy = open(slice, shared.cache + number % SLICES * CACHED_STEP_WORDS) && awaitFifos(slice);
      if (publishes() && isHealthy) shared.ready = number + 1;
    }
    if (publishes()) shared.isOver = true;
    if (isHealthy) startKernelBehind();
    return isHealthy;
  }

 private:
  const ProgramLaunch& launch;
  BlockShared& shared;
  const SpinWait wait;
  SlicePosition position;  // of the next slice
  u32 lastIndex = 0;

  static void copyWords(u32* target, const u32* source, u32 words) {
    for (u32 i = laneOfWarp(); i < words; i += 32) target[i] = source[i];
    __syncwarp();
  }

  // Describes the slice, and takes its messages' numbers. Returns whether the rank is healthy.
  __forceinline__ bool open(Slice& slice, u32* cache) {
    const bool isHealthy = !launch.comm->failed;
    const ProgramStep* step = &position.step();
    if (position.program == launch.program && step->words <= CACHED_STEP_WORDS) {
      copyWords(cache, (const u32*)step, step->words);
      step = (const ProgramStep*)cache;
    }
    slice.step = step;
    slice.iteration = position.iteration;
    slice.index = position.index;
    slice.followsLast = position.index == lastIndex;
    lastIndex = position.index;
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
      slice.slots[lane] = fifo.slot();
    }
    position.advance(launch);
    position.findDue(launch);
    slice.isLast = position.iteration == launch.endIteration;
    __syncwarp();
    return allLanes(isHealthy);
  }

  u64 bytesOf(const FifoAccess& access, u64 chunk) const {
    const u64 chunkBytes = launch.layout.chunkBytes;
    const u64 length = min(launch.layout.blockBytes, launch.call.bytes) - chunk * chunkBytes;
    return access.pieces == 0 ? 0 : (access.pieces - 1) * chunkBytes + min(chunkBytes, length);
  }

  __forceinline__ bool awaitFifos(Slice& slice) const {
#pragma unroll 1
    for (u32 lane = laneOfWarp(); lane - laneOfWarp() < slice.step->fifoCount; lane += 32) {
      const bool isUsed = slice.uses(lane, launch.layout);
      FifoCursor& fifo = slice.fifos[lane];
      const int peer = isUsed ? fifo.peerRank() : -1;
      bool isReady = !isUsed;
      if (!wait.await([&] { return isReady || (isReady = fifo.isReady()); }, peer)) return false;
      if (isUsed) fifo.updateMirror();
      if (isUsed && fifo.isSending() && blockIdx.x == 0 && mustRefresh(fifo.messageNumber(), SLOTS)) {
        refreshSlot(slice.configs + lane, fifo.messageNumber(), 0);
      }
      if (!wait.checkCall(isUsed, peer, launch.call.signature, fifo.header.signature,
                          fifo.header.count)) {
        return false;
      }
    }
    return true;
  }
};

__forceinline__ void passSlicesOn(const ProgramLaunch& launch, BlockShared& shared) {
#pragma unroll 1
  for (u32 number = 0; const Slice* slice = awaitSlice(shared, number); number++) {
    awaitWarp([&] { return shared.isWorked(number); });
#pragma unroll 1
    for (u32 lane = laneOfWarp(); lane < slice->step->fifoCount; lane += 32) {
      if (slice->uses(lane, launch.layout)) slice->fifos[lane].passOn(true);
    }
    if (publishes()) shared.passedOn = number + 1;
  }
}

// Has each lane look up one source and one target, at some offset in their pieces. Returns the bits
// that are set in this lane's addresses.
__forceinline__ u32 locate(const ProgramLaunch& launch, const BlockShared& shared,
                           const Slice& slice, const ReduceCopy& operation, const Operand* operands,
                           u64 chunk, u32 offset, Buffers& located) {
  const u64 chunkBytes = launch.layout.chunkBytes;
  auto addressOf = [&](Operand operand) {
    const u32 scratchBlock = slice.index * launch.scratchBlocks + operand.index();
    return offset + (operand.area() == AREA_FIFO
                         ? slice.slots[operand.fifo()] + operand.index() * chunkBytes
                     : operand.area() == AREA_SCRATCH
                         ? shared.scratch + scratchBlock * chunkBytes
                         : launch.inBuffers(operand, operation) + chunk * chunkBytes);
  };
  const Operand source = operands[min(laneOfWarp(), operation.sources - 1u)];
  const Operand target = operands[operation.sources + min(laneOfWarp(), operation.targets - 1u)];
  Buffers buffers = {addressOf(source), addressOf(target), launch.unitFactor};
  if (source.isUnscaled() && launch.operands.arithmetic.op == OP_PRE_MUL_SUM) {
    const bool isOwn = source.area() != AREA_FIFO;
    buffers.factor = isOwn ? shared.factor : slice.fifos[source.fifo()].header.extra;
  }
  located = buffers;
  return u64(buffers.send) | u64(buffers.recv);
}

// Does one warp's part of a slice. The operations are independent, so the warps take equal,
// consecutive parts of their total cost.
__forceinline__ void runOperations(const ProgramLaunch& launch, BlockShared& shared,
                                   const Slice& slice) {
  constexpr u32 WARP_BYTES = 32 * 16;
  const u32 warp = threadIdx.x / 32;
  const u32 warps = shared.workingWarps();
  const int warpCost = slice.step->cost;  // All costs are multiplied by the number of warps.
  const ReduceCopy* next = slice.step->operations();
#pragma unroll 1
  for (int before = -int(warp) * warpCost; before < warpCost;) {
    const ReduceCopy operation = *next;
    const Operand* operands = next->operands();
    next = (const ReduceCopy*)(operands + operation.sources + operation.targets);
    const int cost = warps * operation.cost();
    const int from = max(-before, 0);
    const int to = min(warpCost - before, cost);
    before += cost;
    if (before <= 0) continue;
    const int chunk = slice.chunkOf(operation.timing, launch.layout);
    const u32 share = shared.shareBytes;
    const float unitsPerCost = __fdividef((share + WARP_BYTES - 1) / WARP_BYTES, cost);
    auto offsetAt = [&](int part) {
      const u32 within = part == cost ? share : u32(part * unitsPerCost + 0.5f) * WARP_BYTES;
      return blockIdx.x * share + min(within, share);
    };
    const i64 left = launch.lengthOf(operation) - i64(chunk) * launch.layout.chunkBytes;
    const u32 begin = offsetAt(from);
    const i64 bytes = min(left, i64(min(offsetAt(to), launch.layout.chunkBytes))) - begin;
    if (chunk < 0 || bytes <= 0) continue;
    Buffers* addresses = shared.addresses[warp];
    __syncwarp();
    const u32 bits =
        locate(launch, shared, slice, operation, operands, chunk, begin, addresses[laneOfWarp()]);
    __syncwarp();
    reduceCopy({launch.arithmeticOf(operation.mode),
                u64(bytes),
                {addresses, operation.sources, 0},
                {addresses, operation.targets, 0},
                laneOfWarp(),
                32},
               allLanes((bits | bytes) % 16 == 0));
  }
}

// Slices at different indexes of a batch have different chunks, so two of those may overlap.
__forceinline__ void workOnSlices(const ProgramLaunch& launch, BlockShared& shared) {
#pragma unroll 1
  for (int number = 0; const Slice* slice = awaitSlice(shared, number); number++) {
    awaitWarp([&] { return shared.isWorked(number - (slice->followsLast ? 1 : 2)); });
    runOperations(launch, shared, *slice);
    if (publishes()) atomicAdd((u32*)&shared.worked[number % SLICES], 1u);
  }
}

KERNEL runProgram(const __grid_constant__ ProgramLaunch launch) {
  __shared__ BlockShared shared;
  const u32 fromLast = (blockDim.x - 1 - threadIdx.x) / 32;
  SliceWaiter waiter(launch, shared);
  if (fromLast == 0) waiter.findFirst();
  if (threadIdx.x < SLICES) shared.worked[threadIdx.x] = 0;
  if (threadIdx.x == 0) {
    shared.endpoints = launch.comm->endpoints;
    shared.scratch = launch.comm->scratch;
    shared.shareBytes = ((launch.layout.chunkBytes + gridDim.x - 1) / gridDim.x + 127) & ~127u;
    shared.ready = shared.passedOn = 0;
    shared.isOver = false;
  }
  awaitKernelAhead();
  if (threadIdx.x == 0) {
    shared.factor = launch.operands.factor(launch.call);
    if ((launch.call.flags & FLAG_FOLLOWS_STREAM_WAIT) && blockIdx.x == 0) {
      reportResumed(launch.call);
    }
  }
  __syncthreads();
  bool succeeded = true;
  if (fromLast == 0) {
    succeeded = waiter.run();
  } else if (fromLast == 1) {
    passSlicesOn(launch, shared);
  } else {
    workOnSlices(launch, shared);
  }
  endCall(launch.comm, launch.call, __syncthreads_and(succeeded), gridDim.x);
}
