// Folds several sources in rank order and stores the result in several targets, in one pass. The
// thread that reads an element also writes it, so a target may be a source.
#pragma once
#include "numbers.cuh"

// One rank's side of a call.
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

// What one of several workers, each a block of threads, is to do.
struct Task {
  Arithmetic arithmetic;
  u64 bytes;
  const Buffers* sources;
  int sourceCount;
  const Buffers* targets;
  int targetCount;
  u32 worker;
  u32 workers;
};

// What a thread moves with one instruction.
template <class T, int LANES>
struct alignas(sizeof(typename T::Stored) * LANES) Pack {
  typename T::Stored lanes[LANES];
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

// Memory reaches its speed only with several loads in flight. On an H100, 4 was no faster.
constexpr int BATCH = 2;

// Reduces the bytes from begin to end, in packs of LANES elements and BATCH sources at a time.
template <class T, int LANES>
void reducePacks(const Task& task, u64 begin, u64 end) {
  typedef Pack<T, LANES> P;
  const int op = task.arithmetic.op;
  const u64 stride = u64(task.workers) * THREADS * sizeof(P);
#pragma unroll 1
  for (u64 at = begin + (u64(task.worker) * THREADS + threadIdx.x) * sizeof(P); at < end;
       at += stride) {
    typename T::Wide total[LANES];
#pragma unroll
    for (int i = 0; i < LANES; i++) total[i] = T::identity(op);
#pragma unroll 1
    for (int first = 0; first < task.sourceCount; first += BATCH) {
      P batch[BATCH];
#pragma unroll
      for (int s = 0; s < BATCH; s++) {
        if (first + s < task.sourceCount) batch[s] = *(const P*)(task.sources[first + s].send + at);
      }
#pragma unroll
      for (int s = 0; s < BATCH; s++) {
        if (first + s < task.sourceCount) {
          combine<T>(op, total, batch[s].lanes, task.sources[first + s].factor);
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
    for (int t = 0; t < task.targetCount; t++) *(P*)(task.targets[t].recv + at) = result;
  }
}

// Takes 16 bytes at a time from begin to end, and single elements before and after.
template <class T>
void reduceAs(const Task& task, u64 begin, u64 end) {
  reducePacks<T, 16 / sizeof(typename T::Stored)>(task, begin, end);
#pragma unroll 1
  for (int tail = 0; tail < 2; tail++) {
    reducePacks<T, 1>(task, tail ? end : 0, tail ? task.bytes : begin);
  }
}

// Whether one offset brings all buffers to a multiple of 16.
bool alignAlike(const Task& task) {
  u64 first = u64(task.sources[0].send);
  u64 differences = 0;
  for (int s = 1; s < task.sourceCount; s++) differences |= first ^ u64(task.sources[s].send);
  for (int t = 0; t < task.targetCount; t++) differences |= first ^ u64(task.targets[t].recv);
  return differences % 16 == 0;
}

// The type and op are chosen at run time, so that one module, loaded before any of our kernels
// runs, has them all. Loading another later would wait for kernels that may be waiting for us.
__forceinline__ void reduce(const Task& task) {
  u64 begin = alignAlike(task) ? min(-u64(task.sources[0].send) % 16, task.bytes) : task.bytes;
  u64 end = begin + (task.bytes - begin) / 16 * 16;
  switch (task.arithmetic.type) {
    case TYPE_INT8: return reduceAs<Integer<signed char, int, u32>>(task, begin, end);
    case TYPE_UINT8: return reduceAs<Integer<u8, u32, u32>>(task, begin, end);
    case TYPE_INT32: return reduceAs<Integer<int, int, u32>>(task, begin, end);
    case TYPE_UINT32: return reduceAs<Integer<u32, u32, u32>>(task, begin, end);
    case TYPE_INT64: return reduceAs<Integer<i64, i64, u64>>(task, begin, end);
    case TYPE_UINT64: return reduceAs<Integer<u64, u64, u64>>(task, begin, end);
    case TYPE_FLOAT16: return reduceAs<Float16>(task, begin, end);
    case TYPE_FLOAT32: return reduceAs<Float32>(task, begin, end);
    case TYPE_FLOAT64: return reduceAs<Float64>(task, begin, end);
    case TYPE_BFLOAT16: return reduceAs<BFloat16>(task, begin, end);
    case TYPE_FLOAT8_E4M3: return reduceAs<Float8E4M3>(task, begin, end);
    case TYPE_FLOAT8_E5M2: return reduceAs<Float8E5M2>(task, begin, end);
  }
}
