// Reduces a few inputs with the general arithmetic of the kernels, so that the host can check what
// the compiler has made of it. See KernelSelfTest.java.
#pragma once
#include "low_latency.cuh"

struct SelfTestArgs {
  Operands ranks[SELF_TEST_RANKS];
};

// Each input has one word for each thread. The result of the code for long calls goes to rank 0's
// output, and that of the code for packets to rank 1's.
KERNEL selfTest(const __grid_constant__ SelfTestArgs test) {
  __shared__ Buffers all[SELF_TEST_RANKS];
  for (int rank = 0; rank < SELF_TEST_RANKS; rank++) {
    const Buffers& buffers = test.ranks[rank].buffers;
    receivedWords[rank * blockDim.x + threadIdx.x] = ((const u64*)buffers.send)[threadIdx.x];
    if (threadIdx.x == 0) {
      all[rank] = buffers;
      receivedFactors[rank] = buffers.factor;
    }
  }
  __syncthreads();
  const Arithmetic arithmetic = test.ranks[0].arithmetic;
  reduceCopy({arithmetic, 8 * blockDim.x, {all, SELF_TEST_RANKS, 0}, {all, 1, 0}, threadIdx.x,
              blockDim.x});
  ((u64*)all[1].recv)[threadIdx.x] = reduceAnyWords(
      arithmetic, receivedWords + threadIdx.x, receivedFactors, blockDim.x, SELF_TEST_RANKS);
}
