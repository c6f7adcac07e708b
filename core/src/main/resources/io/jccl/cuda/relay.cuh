// Runs programs over FIFOs: schedules, transfers, and the collectives of processes.
//
// A launch has strands, which run side by side, each on blocks of its own, its workers. A strand is
// a list of jobs. In every lap of a job a worker has the same bytes of each block, so workers only
// depend on each other through the FIFOs.
//
// A GPU gives its time to one process at a time, and a kernel that spins keeps it for milliseconds.
// So there the host launches each step by itself, after `doze` and a wait for the bells.
#pragma once
#include "fifo.cuh"
#include "program.cuh"

struct RelayLaunch {
  Board* board;
  const Job* spilled;  // in host memory, in place of `jobs` if there are too many; else null
  u64 width;           // how many blocks each strand has. Strand i starts with job i.
  Job jobs[INLINE_JOBS];
};

// What a worker keeps in shared memory.
struct Bench {
  Job job;
  End* ends;
  char* scratch;
  u32 program[512];
  Port ports[64];
  Buffers operands[MAX_RANKS];
};

// One block's part in one job. The step's ports take a thread each, in the first two warps.
class Worker {
 public:
  Worker(Board* board, Bench& bench, const u32* program, u32 worker)
      : board(board),
        bench(bench),
        job(bench.job),
        program(program),
        worker(worker),
        share(((job.cut.lapBytes + job.workers - 1) / job.workers + 127) & ~u64(127)),
        watch{board, board->statuses + job.lane, job.call} {}

  // Whether the job, or its turn, has succeeded here.
  bool run() const {
    u64 waves = job.turn != 0 ? job.wave + 1 : (job.cut.laps + LAPS_IN_A_WAVE - 1) / LAPS_IN_A_WAVE;
    u32 first = job.turn != 0 ? job.turn : sizeof(Preamble) / 4;
    u32 end = job.turn != 0 ? first + stepAt(first).words : job.programWords;
#pragma unroll 1
    for (u64 wave = job.wave; wave < waves; wave++) {
#pragma unroll 1
      for (u32 at = first; at < end; at += stepAt(at).words) {
        const Step& step = stepAt(at);
#pragma unroll 1
        for (u64 lap = step.firstLap(job.cut, wave); lap < endOfWave(job.cut, wave); lap++) {
          bool isLast = job.next == 0 && at + step.words == end && lap + 1 == job.cut.laps;
          if (!take(step, lap, isLast)) return false;
        }
      }
    }
    return true;
  }

  // After a failure: makes sure that no peer reads the input any more.
  void takeBackLoans() const {
    u32 drain = ((const Preamble*)program)->drain;
    if (drain == 0 || !inFirstWarp()) return;
    const Step& step = stepAt(drain);
    Port port = portOf(step, threadIdx.x);
    port.revoke();
    watch.await([&] { return !port.hasReaders(); }, -1, false, GRACE_NANOS);
  }

  // The last block of a call tells the host. If another job follows, all wait for that one.
  void finish() const {
    if (!inFirstWarp()) return;
    volatile Muster& muster = board->musters[job.lane];
    u32 round = job.crowd > 1 ? muster.round : 0;
    release(false);
    __syncwarp();
    bool isLast = job.crowd == 1 || threadIdx.x != 0 ||
                  atomicInc((u32*)&muster.arrived, job.crowd - 1) == job.crowd - 1;
    if (allLanes(isLast)) {
      if (job.crowd > 1) release(false);
      watch.end(allLanes(!board->failed));
      if (job.next != 0) {
        __threadfence_system();  // the next job's end may be told by another block
        if (job.crowd > 1) muster.round = round + 1;
      }
    } else if (job.next != 0) {
      auto hasEnded = [&] { return muster.round != round; };
      if (!watch.await(hasEnded, -1, false, 2 * GRACE_NANOS)) board->failed = true;
      __threadfence();
    }
  }

  void noteAwake() const {
    if (job.turn != 0 && worker == 0) watch.reportResumed();
  }

 private:
  Board* const board;
  Bench& bench;
  const Job& job;
  const u32* const program;
  const u32 worker;
  const u64 share;  // of each lap
  const Watch watch;

  const Step& stepAt(u32 at) const { return *(const Step*)(program + at); }

  // A thread that has no port of its own gets a copy of the first, which it must not pass.
  Port portOf(const Step& step, u32 index) const {
    const PortCode& code = step.ports()[index < step.portCount ? index : 0];
    return Port(bench.ends + job.firstEnd + code.end(), code.role(), worker);
  }

  bool take(const Step& step, u64 lap, bool isLast) const {
    bool watches = threadIdx.x < (step.portCount + 31) / 32 * 32;
    bool opened = true;
    if (watches) {
      Port port = portOf(step, threadIdx.x);
      opened = open(port, step, lap);
      bench.ports[threadIdx.x] = port;
    }
    opened = __syncthreads_and(opened);
    if (isLast) startKernelBehind();
    if (opened) work(step, lap);
    if (threadIdx.x < step.portCount) {
      Port port = bench.ports[threadIdx.x];
      port.letGo(job.workers);
      if (opened) port.pass(job.workers);
    }
    __syncthreads();
    return opened;
  }

  // Waits for the messages and the free slots, and checks or writes their headers.
  bool open(Port& port, const Step& step, u64 lap) const {
    bool isOwn = threadIdx.x < step.portCount;
    auto isReady = [&] { return (!isOwn || port.isReady()) | board->failed; };
    if (!watch.await(isReady, port.peerRank(), worker == 0)) return false;
    volatile Header& header = port.header();
    bool reads = isOwn && port.receives();
    u64 signature = reads ? header.signature : job.expected;
    u64 count = reads ? header.count : job.call.count;
    port.factor = reads ? header.factor : 0;
    u64 loan = reads ? header.loan : 0;
    if (!allLanes(!board->failed)) return false;
    if (isOwn && job.workers > 1) port.tellOthers(signature, count);
    bool agrees = signature == job.expected && count == job.call.count;
    if (!allLanes(agrees)) {
      watch.reportMismatch(agrees, port.peerRank(), signature, count);
      return false;
    }
    bool isThere = loan == 0 || port.borrow(loan);
    if (isOwn && worker == 0) sign(header, step.ports()[threadIdx.x], lap);
    return isThere;
  }

  void sign(volatile Header& header, const PortCode& code, u64 lap) const {
    if (code.role() != ROLE_OUT && code.role() != ROLE_LEND) return;
    u64 start = lap * job.cut.lapBytes;
    u64 length = min(job.cut.lapBytes, job.cut.length - start);
    bool lends = code.role() == ROLE_LEND;
    header.signature = job.call.signature;
    header.count = job.call.count;
    header.factor = job.call.buffers.factor;
    header.bytes = lends || code.argument == 0 ? 0 : (code.argument - 1) * job.cut.lapBytes + length;
    u64 stride = job.cut.partBytes != 0 ? job.cut.partBytes : job.cut.unit;
    header.loan = lends ? job.loan + code.argument * stride + start : 0;
  }

  // Does this worker's share of each cell. Ends with a __syncthreads, if it has done anything.
  void work(const Step& step, u64 lap) const {
    const Cut& cut = job.cut;
    u64 start = lap * cut.lapBytes;
    u64 end = min(start + min((worker + 1) * share, cut.lapBytes), cut.length);
#pragma unroll 1
    for (u64 at = start + worker * share; at < end;) {
      u64 row = cut.lastRow == 0 ? 0 : at / cut.unit;
      u64 unit = row == cut.lastRow ? cut.lastUnit : cut.unit;
      u64 within = at - row * cut.unit;
      u64 bytes = min(end - at, unit - within);
      u64 offset = row * cut.period + within;
      u64 limit = min((row + 1) * cut.period, job.call.bytes);
      const Cell* cell = step.cells();
#pragma unroll 1
      for (u32 i = 0; i < step.cellCount; i++, cell = cell->next()) {
        u64 first = offset + cell->block * unit;
        if (first >= limit) continue;
        locate(*cell, offset, unit, lap, at - start);
        __syncthreads();
        perform({arithmeticOf(*cell),
                 min(bytes, limit - first),
                 {bench.operands, int(cell->sources), 0},
                 {bench.operands, int(cell->targets), 0},
                 threadIdx.x,
                 blockDim.x});
        __syncthreads();
      }
      at += bytes;
    }
  }

  void locate(const Cell& cell, u64 offset, u64 unit, u64 lap, u64 inLap) const {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < cell.sources + cell.targets; i += blockDim.x) {
      Place place = cell.places()[i];
      Buffers own = job.call.buffers;
      u64 scratchBlock = lap % LAPS_IN_A_WAVE * ((const Preamble*)program)->scratchBlocks;
      char* address = place.area() == AREA_INPUT ? (char*)own.send : own.recv;
      if (place.area() == AREA_PORT) {
        address = bench.ports[place.port()].data() + place.index() * job.cut.lapBytes + inLap;
        own.factor = bench.ports[place.port()].factor;
      } else if (place.area() == AREA_SCRATCH) {
        address = bench.scratch + (scratchBlock + place.index()) * job.cut.lapBytes + inLap;
      } else {
        address += job.cut.partBytes == 0
                       ? offset + place.index() * unit
                       : offset + cell.block * unit + place.index() * job.cut.partBytes;
      }
      if (i < cell.sources) {
        bench.operands[i].send = address;
        bench.operands[i].factor = own.factor;
      } else {
        bench.operands[i - cell.sources].recv = address;
      }
    }
  }

  Arithmetic arithmeticOf(const Cell& cell) const {
    Arithmetic all = job.call.arithmetic;
    bool skipsFactors = all.op == OP_PRE_MUL_SUM && !(cell.mode & MODE_SCALES);
    return {all.type, skipsFactors ? OP_SUM : all.op, cell.mode & MODE_DIVIDES ? all.divisor : 0};
  }
};

void loadWords(void* target, const void* source, u32 words) {
  for (u32 i = threadIdx.x; i < words; i += blockDim.x) ((u32*)target)[i] = ((const u32*)source)[i];
}

KERNEL relay(const __grid_constant__ RelayLaunch launch) {
  __shared__ Bench bench;
  Board* board = launch.board;
  const Job* jobs = launch.spilled != nullptr ? launch.spilled : launch.jobs;
  u32 index = blockIdx.x / u32(launch.width);
  u32 number = blockIdx.x % u32(launch.width);
  if (threadIdx.x == 0) {
    bench.ends = board->ends;
    bench.scratch = board->scratch;
  }
  do {
    __syncthreads();
    loadWords(&bench.job, jobs + index, sizeof(Job) / 4);
    __syncthreads();
    Job& job = bench.job;
    if (number >= job.workers) return;
    bool fits = job.programWords <= sizeof(bench.program) / 4;
    if (fits) loadWords(bench.program, job.program, job.programWords);
    awaitKernelAhead();
    if (threadIdx.x == 0) job.call.buffers.factor = job.call.ownBuffers().factor;
    __syncthreads();

    Worker worker(board, bench, fits ? bench.program : job.program, number);
    worker.noteAwake();
    if (!worker.run()) {
      board->failed = true;
      board->peers[0]->failed = true;  // where a fused kernel looks, which may use our output
      worker.takeBackLoans();
    }
    __syncthreads();
    worker.finish();
    index = job.next;
  } while (index != 0);
}

// One warp arms the bells of a turn's ports, for which the stream then waits.
KERNEL doze(const __grid_constant__ RelayLaunch launch) {
  Board* board = launch.board;
  const Job& job = launch.jobs[0];
  const Step& step = *(const Step*)(job.program + job.turn);
  u32 further = endOfWave(job.cut, job.wave) - step.firstLap(job.cut, job.wave) - 1;
  bool isOver = board->failed || *board->abort;
  int awaited = -1;
  for (u32 i = threadIdx.x; i < step.portCount; i += 32) {
    const PortCode& code = step.ports()[i];
    Port port(board->ends + job.firstEnd + code.end(), code.role(), 0);
    // The first header may show that no further message will come.
    bool opens = job.wave == 0 && port.receives();
    if (!port.arm(opens ? 0 : further, isOver)) awaited = port.peerRank();
  }
  Watch watch{board, board->statuses + job.lane, job.call};
  if (!allLanes(awaited < 0)) watch.reportStall(awaited);
}
