// Reduces several sources in order and stores the result in several targets, in one pass. The
// thread that reads an element also writes it, so a target may also be a source.
#pragma once
#include "sums.cuh"

// One rank's buffers and factor for a call.
struct Buffers {
  const char* send;
  char* recv;
  u64 factor;  // for OP_PRE_MUL_SUM: the bits of a Wide number
};

struct Arithmetic {
  int type;
  int op;       // never OP_AVG, which the host turns into factors and a divisor
  u64 divisor;  // the bits of a Wide number, or 0 for none
};

// The same offset in the buffers of several ranks.
struct BufferSet {
  const Buffers* buffers;  // in shared memory
  int count;
  u64 offset;

  const char* source(int i) const { return inGlobal(inShared(buffers)[i].send) + offset; }
  char* target(int i) const { return inGlobal(inShared(buffers)[i].recv) + offset; }
  u64 factor(int i) const { return inShared(buffers)[i].factor; }
};

// A reduce-copy, and the index of this thread among the threads that share it.
struct Task {
  Arithmetic arithmetic;
  u64 bytes;
  BufferSet from;
  BufferSet to;
  u32 thread;
  u32 threads;
};

// The elements that a thread loads or stores with one instruction.
template <class Element, int LANES>
struct alignas(sizeof(Element) * LANES) Pack {
  Element lanes[LANES];
};

// Stores data that this kernel does not need again. The caches evict such data first, which keeps
// the flags, and the data of the user's other kernels, there.
template <class Unit>
void storeOnce(Unit* at, const Unit& unit) {
  if constexpr (sizeof(Unit) == 16) {
    __stcs((uint4*)at, make_uint4(unit.lanes[0], unit.lanes[1], unit.lanes[2], unit.lanes[3]));
  } else {
    *at = unit;
  }
}

// A running reduction of packs of LANES elements.
template <class T, int LANES>
class Reduction {
 public:
  typedef Pack<typename T::Stored, LANES> Elements;

  explicit Reduction(int op) : op(op) {
#pragma unroll
    for (int i = 0; i < LANES; i++) total[i] = T::identity(op);
  }

  void add(const Elements& next, u64 factor) {
#define EACH_LANE(result)                             \
  _Pragma("unroll") for (int i = 0; i < LANES; i++) { \
    typename T::Wide x = T::widen(next.lanes[i]);     \
    total[i] = result;                                \
  }
    if (op == OP_SUM) {
      EACH_LANE(T::sum(total[i], x))
    } else if (op == OP_PRE_MUL_SUM) {
      EACH_LANE(T::sum(total[i], T::product(x, T::ofBits(factor))))
    } else if (op == OP_MAX) {
      EACH_LANE(T::greatest(total[i], x))
    } else if (op == OP_MIN) {
      EACH_LANE(T::least(total[i], x))
    } else {
      EACH_LANE(T::product(total[i], x))
    }
#undef EACH_LANE
  }

  Elements result(u64 divisor) {
    if (divisor != 0) {
#pragma unroll
      for (int i = 0; i < LANES; i++) total[i] = T::divide(total[i], divisor);
    }
    Elements elements;
#pragma unroll
    for (int i = 0; i < LANES; i++) elements.lanes[i] = T::narrow(total[i]);
    return elements;
  }

 private:
  const int op;
  typename T::Wide total[LANES];
};

// A few blocks reach the bandwidth of memory or NVLink only with many loads in flight. Sums of the
// common types and copies have this many for each thread. The others have BATCH.
constexpr int LOADS_IN_FLIGHT = 8;
constexpr int BATCH = 2;

// The 8 GPUs of a machine, and the two children of a tree.
constexpr int MAX_COMMON_SOURCES = 10;

// Reduces the bytes from begin to end, in packs of LANES elements and BATCH sources at a time.
template <class T, int LANES>
__forceinline__ void reducePacks(const Task& task, u64 begin, u64 end) {
  typedef Pack<typename T::Stored, LANES> P;
  const u64 stride = u64(task.threads) * sizeof(P);
#pragma unroll 1
  for (u64 at = begin + u64(task.thread) * sizeof(P); at < end; at += stride) {
    Reduction<T, LANES> reduction(task.arithmetic.op);
#pragma unroll 1
    for (int first = 0; first < task.from.count; first += BATCH) {
      // Without the initialiser, its registers count as live from the kernel's start, and spill.
      P batch[BATCH] = {};
#pragma unroll
      for (int s = 0; s < BATCH; s++) {
        if (first + s < task.from.count) batch[s] = *(const P*)(task.from.source(first + s) + at);
      }
#pragma unroll
      for (int s = 0; s < BATCH; s++) {
        if (first + s < task.from.count) reduction.add(batch[s], task.from.factor(first + s));
      }
    }
    P result = reduction.result(task.arithmetic.divisor);
#pragma unroll 1
    for (int t = 0; t < task.to.count; t++) *(P*)(task.to.target(t) + at) = result;
  }
}

// Sums up to SOURCES sources of a common float type, with LOADS_IN_FLIGHT loads for each thread,
// or one for each source.
template <class T, int SOURCES>
__noinline__ void sumPacks(const Task task, u64 begin, u64 end) {
  constexpr int PACKS = SOURCES < LOADS_IN_FLIGHT ? LOADS_IN_FLIGHT / SOURCES : 1;
  typedef Pack<u32, 4> P;
  const u32 stride = task.threads * sizeof(P);
  const bool scales = task.arithmetic.op == OP_PRE_MUL_SUM;
#pragma unroll 1
  for (u64 at = begin + task.thread * sizeof(P); at < end; at += PACKS * stride) {
    const u32 left = min(end - at, u64(PACKS * stride));
    P held[PACKS][SOURCES] = {};
#pragma unroll
    for (int s = 0; s < SOURCES; s++) {
      if (s > SOURCES / 2 && s >= task.from.count) break;
      const char* source = task.from.source(s) + at;
#pragma unroll
      for (int p = 0; p < PACKS; p++) {
        if (p == 0 || p * stride < left) held[p][s] = *(const P*)(source + p * stride);
      }
    }
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      FloatSum<T, 4> sum;
#pragma unroll
      for (int s = 0; s < SOURCES; s++) {
        if (s > SOURCES / 2 && s >= task.from.count) break;
        scales ? sum.add(held[p][s].lanes, task.from.factor(s)) : sum.add(held[p][s].lanes);
      }
      if (task.arithmetic.divisor != 0) sum.divide(task.arithmetic.divisor);
      sum.narrow(held[p][0].lanes);
    }
#pragma unroll 1
    for (int t = 0; t < task.to.count; t++) {
      char* target = task.to.target(t) + at;
#pragma unroll
      for (int p = 0; p < PACKS; p++) {
        if (p == 0 || p * stride < left) storeOnce((P*)(target + p * stride), held[p][0]);
      }
    }
  }
}

// Whether sumCommonType can do a task's reduction.
bool isCommonSum(const Task& task) {
  const Arithmetic& how = task.arithmetic;
  return (how.op == OP_SUM || how.op == OP_PRE_MUL_SUM) && task.from.count >= 2 &&
         task.from.count <= MAX_COMMON_SOURCES &&
         (how.type == TYPE_FLOAT32 || how.type == TYPE_BFLOAT16 || how.type == TYPE_FLOAT16);
}

__forceinline__ void sumCommonType(const Task& task, u64 begin, u64 end) {
  auto sumAs = [&](auto tag) {
    task.from.count == 2   ? sumPacks<decltype(tag), 2>(task, begin, end)
    : task.from.count <= 4 ? sumPacks<decltype(tag), 4>(task, begin, end)
    : task.from.count <= 8 ? sumPacks<decltype(tag), 8>(task, begin, end)
                           : sumPacks<decltype(tag), MAX_COMMON_SOURCES>(task, begin, end);
  };
  task.arithmetic.type == TYPE_FLOAT32    ? sumAs(Float32())
  : task.arithmetic.type == TYPE_BFLOAT16 ? sumAs(BFloat16())
                                          : sumAs(Float16());
}

// Reduces 16 bytes at a time from done to end, and single elements before begin and after end. If
// this were inlined, the loops of all types would spill registers, and take twice as long to
// compile.
template <class T>
__noinline__ void reduceAs(const Task task, u64 begin, u64 end, u64 done) {
  reducePacks<T, 16 / sizeof(typename T::Stored)>(task, done, end);
#pragma unroll 1
  for (int tail = 0; tail < 2; tail++) {
    reducePacks<T, 1>(task, tail ? end : 0, tail ? task.bytes : begin);
  }
}

// Copies the bytes from begin to end. A copy in place is skipped.
template <class Unit>
__noinline__ void copyUnits(const Task task, u64 begin, u64 end) {
  const char* source = task.from.source(0);
  const u32 stride = task.threads * sizeof(Unit);
#pragma unroll 1
  for (u64 at = begin + task.thread * sizeof(Unit); at < end; at += LOADS_IN_FLIGHT * stride) {
    const u32 left = min(end - at, u64(LOADS_IN_FLIGHT * stride));
    Unit held[LOADS_IN_FLIGHT] = {};
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (i * stride < left) held[i] = *(const Unit*)(source + at + i * stride);
    }
#pragma unroll 1
    for (int t = 0; t < task.to.count; t++) {
      char* target = task.to.target(t);
      if (target == source) continue;
#pragma unroll
      for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
        if (i * stride < left) storeOnce((Unit*)(target + at + i * stride), held[i]);
      }
    }
  }
}

// Returns the bits in which any of the buffers' addresses differs from a given one.
u64 differences(const Task& task, u64 address) {
  u64 bits = 0;
#pragma unroll 2
  for (int s = 0; s < task.from.count; s++) bits |= address ^ u64(task.from.source(s));
#pragma unroll 2
  for (int t = 0; t < task.to.count; t++) bits |= address ^ u64(task.to.target(t));
  return bits;
}

// The part of a task in which the first source is aligned to 16 bytes.
struct AlignedPart {
  u64 differing;  // the bits in which the other addresses differ from that source's
  u64 begin;
  u64 end;

  explicit AlignedPart(const Task& task)
      : differing(differences(task, u64(task.from.source(0)))),
        begin(min(-u64(task.from.source(0)) % 16, task.bytes)),
        end(begin + (task.bytes - begin) / 16 * 16) {}
};

__noinline__ void copyAnyAlignment(const Task task) {
  auto [differing, begin, end] = AlignedPart(task);
  if (differing % 16 == 0) {
    copyUnits<Pack<u32, 4>>(task, begin, end);
  } else if (differing % 4 == 0) {
    copyUnits<u32>(task, begin, end);
  } else if (differing % 2 == 0) {
    copyUnits<u16>(task, begin, end);
  } else {
    begin = end = 0;
  }
  if (begin > 0) copyUnits<u8>(task, 0, begin);
  if (end < task.bytes) copyUnits<u8>(task, end, task.bytes);
}

__noinline__ void reduceAnyWay(const Task task) {
  AlignedPart part(task);
  if (part.differing % 16 != 0) part.begin = part.end = 0;
  u64 done = isCommonSum(task) ? part.end : part.begin;
  if (done > part.begin) sumCommonType(task, part.begin, part.end);
  withType(task.arithmetic.type,
           [&](auto tag) { reduceAs<decltype(tag)>(task, part.begin, part.end, done); });
}

// A task that is all aligned takes one call. A second level of calls would save each thread's
// registers in memory.
bool isAligned(const Task& task) { return (differences(task, 0) | task.bytes) % 16 == 0; }

// Copies the one source, whatever the arithmetic.
__forceinline__ void copy(const Task& task, bool isKnownAligned = false) {
  if (task.bytes == 0 || (task.to.count == 1 && task.to.target(0) == task.from.source(0))) return;
  if (!isKnownAligned && !isAligned(task)) return copyAnyAlignment(task);
  copyUnits<Pack<u32, 4>>(task, 0, task.bytes);
}

// One source with nothing to scale or divide is copied, which leaves even NaNs unchanged.
bool onlyCopies(const Arithmetic& arithmetic, int sources) {
  return sources == 1 && arithmetic.op != OP_PRE_MUL_SUM && arithmetic.divisor == 0;
}

__forceinline__ void reduceCopy(const Task& task, bool isKnownAligned = false) {
  if (onlyCopies(task.arithmetic, task.from.count)) return copy(task, isKnownAligned);
  if (task.bytes == 0) return;
  if (!isCommonSum(task) || !(isKnownAligned || isAligned(task))) return reduceAnyWay(task);
  sumCommonType(task, 0, task.bytes);
}

// Divides a block's warps among some operations, so that their loads are in flight together. Calls
// `run` with an operation's index, this thread's index among its threads, and their number.
template <class Operation>
__forceinline__ void shareWarps(u32 operations, Operation run) {
  const u32 warp = threadIdx.x / 32;
  const u32 warps = blockDim.x / 32;
#pragma unroll 1
  for (u32 operation = warp % operations; operation < operations; operation += warps) {
    u32 sharers = warps < operations ? 1 : (warps - operation + operations - 1) / operations;
    run(operation, warp / operations * 32 + threadIdx.x % 32, sharers * 32);
  }
}
