// Reduces several sources in order and stores the result in several targets, in one pass. The
// thread that reads an element also writes it, so a target may also be a source.
#pragma once
#include "numbers.cuh"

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

template <class T, int N>
void combine(int op, typename T::Wide (&total)[N], const typename T::Stored* next, u64 factor) {
#define EACH_LANE(result)                         \
  _Pragma("unroll") for (int i = 0; i < N; i++) { \
    typename T::Wide x = T::widen(next[i]);       \
    total[i] = result;                            \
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

// Memory reaches its full bandwidth only with several loads in flight. On an H100, 4 was no faster.
constexpr int BATCH = 2;

// Reduces the bytes from begin to end, in packs of LANES elements and BATCH sources at a time.
template <class T, int LANES>
__forceinline__ void reducePacks(const Task& task, u64 begin, u64 end) {
  typedef Pack<typename T::Stored, LANES> P;
  const int op = task.arithmetic.op;
  const u64 stride = u64(task.threads) * sizeof(P);
#pragma unroll 1
  for (u64 at = begin + u64(task.thread) * sizeof(P); at < end; at += stride) {
    typename T::Wide total[LANES];
#pragma unroll
    for (int i = 0; i < LANES; i++) total[i] = T::identity(op);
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
        if (first + s < task.from.count) {
          combine<T>(op, total, batch[s].lanes, task.from.factor(first + s));
        }
      }
    }
    if (task.arithmetic.divisor != 0) {
#pragma unroll
      for (int i = 0; i < LANES; i++) total[i] = T::divide(total[i], task.arithmetic.divisor);
    }
    P result;
#pragma unroll
    for (int i = 0; i < LANES; i++) result.lanes[i] = T::narrow(total[i]);
#pragma unroll 1
    for (int t = 0; t < task.to.count; t++) *(P*)(task.to.target(t) + at) = result;
  }
}

// Sums exactly two sources, with more loads in flight, because a ring does this with few blocks.
// Returns how far it has got from begin towards end.
template <class T>
__noinline__ u64 addPairs(const Task task, u64 begin, u64 end) {
  constexpr int HELD = 4;
  constexpr int LANES = 16 / sizeof(typename T::Stored);
  typedef Pack<typename T::Stored, LANES> P;
  const u64 stride = u64(task.threads) * sizeof(P);
  const char* left = task.from.source(0) + task.thread * sizeof(P);
  const char* right = task.from.source(1) + task.thread * sizeof(P);
#pragma unroll 1
  for (; begin + HELD * stride <= end; begin += HELD * stride) {
    P one[HELD], other[HELD];
#pragma unroll
    for (int h = 0; h < HELD; h++) {
      one[h] = *(const P*)(left + begin + h * stride);
      other[h] = *(const P*)(right + begin + h * stride);
    }
#pragma unroll
    for (int h = 0; h < HELD; h++) {
#pragma unroll
      for (int i = 0; i < LANES; i++) {
        one[h].lanes[i] = T::narrow(T::sum(T::widen(one[h].lanes[i]), T::widen(other[h].lanes[i])));
      }
    }
#pragma unroll 1
    for (int t = 0; t < task.to.count; t++) {
      char* target = task.to.target(t) + begin + task.thread * sizeof(P);
#pragma unroll
      for (int h = 0; h < HELD; h++) *(P*)(target + h * stride) = one[h];
    }
  }
  return begin;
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

// Copies the bytes from begin to end, with several loads in flight. A copy in place is skipped.
template <class Unit>
__forceinline__ void copyUnits(const Task& task, u64 begin, u64 end) {
  constexpr int HELD = 4;
  const char* source = task.from.source(0);
  const u64 stride = u64(task.threads) * sizeof(Unit);
#pragma unroll 1
  for (u64 at = begin + u64(task.thread) * sizeof(Unit); at < end; at += HELD * stride) {
    Unit held[HELD] = {};
#pragma unroll
    for (int i = 0; i < HELD; i++) {
      if (at + i * stride < end) held[i] = *(const Unit*)(source + at + i * stride);
    }
#pragma unroll 1
    for (int t = 0; t < task.to.count; t++) {
      char* target = task.to.target(t);
      if (target == source) continue;
#pragma unroll
      for (int i = 0; i < HELD; i++) {
        if (at + i * stride < end) *(Unit*)(target + at + i * stride) = held[i];
      }
    }
  }
}

// Returns the bits in which the buffers' addresses differ.
u64 differences(const Task& task) {
  u64 first = u64(task.from.source(0));
  u64 bits = 0;
#pragma unroll 1
  for (int s = 1; s < task.from.count; s++) bits |= first ^ u64(task.from.source(s));
#pragma unroll 1
  for (int t = 0; t < task.to.count; t++) bits |= first ^ u64(task.to.target(t));
  return bits;
}

__noinline__ void copy(const Task task, u64 differing, u64 begin, u64 end) {
  if (differing % 16 == 0) {
    copyUnits<Pack<u32, 4>>(task, begin, end);
  } else if (differing % 4 == 0) {
    copyUnits<u32>(task, begin, end);
  } else if (differing % 2 == 0) {
    copyUnits<u16>(task, begin, end);
  } else {
    begin = end = 0;
  }
#pragma unroll 1
  for (int tail = 0; tail < 2; tail++) {
    copyUnits<u8>(task, tail ? end : 0, tail ? task.bytes : begin);
  }
}

// One source with nothing to scale or divide is copied, which leaves even NaNs unchanged.
bool onlyCopies(const Task& task) {
  return task.from.count == 1 && task.arithmetic.op != OP_PRE_MUL_SUM &&
         task.arithmetic.divisor == 0;
}

__forceinline__ void reduceCopy(const Task& task) {
  u64 differing = differences(task);
  u64 begin = min(-u64(task.from.source(0)) % 16, task.bytes);
  u64 end = begin + (task.bytes - begin) / 16 * 16;
  if (onlyCopies(task)) {
    if (differing != 0) copy(task, differing, begin, end);
    return;
  }
  if (differing % 16 != 0) begin = end = 0;
  u64 done = begin;
  bool adds = task.arithmetic.op == OP_SUM && task.arithmetic.divisor == 0;
  if (adds && task.from.count == 2 && end - begin >= u64(task.threads) * 64) {
    if (task.arithmetic.type == TYPE_FLOAT32) done = addPairs<Float32>(task, begin, end);
    if (task.arithmetic.type == TYPE_FLOAT16) done = addPairs<Float16>(task, begin, end);
    if (task.arithmetic.type == TYPE_BFLOAT16) done = addPairs<BFloat16>(task, begin, end);
  }
  switch (task.arithmetic.type) {
    case TYPE_INT8: return reduceAs<Integer<signed char, int, u32>>(task, begin, end, done);
    case TYPE_UINT8: return reduceAs<Integer<u8, u32, u32>>(task, begin, end, done);
    case TYPE_INT32: return reduceAs<Integer<int, int, u32>>(task, begin, end, done);
    case TYPE_UINT32: return reduceAs<Integer<u32, u32, u32>>(task, begin, end, done);
    case TYPE_INT64: return reduceAs<Integer<i64, i64, u64>>(task, begin, end, done);
    case TYPE_UINT64: return reduceAs<Integer<u64, u64, u64>>(task, begin, end, done);
    case TYPE_FLOAT16: return reduceAs<Float16>(task, begin, end, done);
    case TYPE_FLOAT32: return reduceAs<Float32>(task, begin, end, done);
    case TYPE_FLOAT64: return reduceAs<Float64>(task, begin, end, done);
    case TYPE_BFLOAT16: return reduceAs<BFloat16>(task, begin, end, done);
    case TYPE_FLOAT8_E4M3: return reduceAs<Float8E4M3>(task, begin, end, done);
    case TYPE_FLOAT8_E5M2: return reduceAs<Float8E5M2>(task, begin, end, done);
  }
}

// Loads an element, and returns the bits of its Wide number.
u64 factorAt(int type, const void* element) {
  switch (type) {
    case TYPE_INT8:
    case TYPE_UINT8: return *(const u8*)element;
    case TYPE_INT32:
    case TYPE_UINT32:
    case TYPE_FLOAT32: return *(const u32*)element;
    case TYPE_FLOAT16: return __float_as_uint(Float16::widen(*(const u16*)element));
    case TYPE_BFLOAT16: return __float_as_uint(BFloat16::widen(*(const u16*)element));
    case TYPE_FLOAT8_E4M3: return __float_as_uint(Float8E4M3::widen(*(const u8*)element));
    case TYPE_FLOAT8_E5M2: return __float_as_uint(Float8E5M2::widen(*(const u8*)element));
    default: return *(const u64*)element;
  }
}
