#include <utility>

#include "harness.h"

TEST(threadsSynchroniseInWarpsAndBlocks) {
  unsigned* out = zeroedWords();
  launch(R"(
    extern "C" __global__ void kernel(char add, unsigned* out) {
      __shared__ unsigned total;
      if (threadIdx.x == 0) total = add + SEVEN;
      if (threadIdx.x >= 64) return;
      __syncthreads();
      unsigned sum = threadIdx.x;
      for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(~0u, sum, bit);
      unsigned odd = __ballot_sync(threadIdx.x % 32 < 8 ? 0xff : ~0xff, threadIdx.x % 2);
      if (threadIdx.x % 32 == 0) atomicAdd(&total, sum);
      bool all = __syncthreads_and(threadIdx.x < 64), any = __syncthreads_or(threadIdx.x == 64);
      if (threadIdx.x == 1 && all && !any) ((uint2*)out)[blockIdx.x] = {total, odd};
    })",
         3, 70, nullptr, char(5), out);
  CALL(cuCtxSynchronize);
  assertEqual(out[4], 5 + 7 + 63 * 64 / 2);
  assertEqual(out[5], 0xaa);
}

TEST(blocksMayWaitForEachOther) {
  unsigned* count = zeroedWords();
  launch(R"(
    #include "ptx.cuh"
    extern "C" __global__ void kernel(unsigned* count) {
      __shared__ unsigned own;
      if (threadIdx.x == 0) own = blockIdx.x, atomicAdd(count, 1);
      while (__ldcv(count) < gridDim.x) pause(100);
      if (threadIdx.x == 0) atomicAdd(count + 1, own);
    })",
         16, 64, nullptr, count);
  CALL(cuCtxSynchronize);
  assertEqual(count[1], 15 * 16 / 2);
}

TEST(bitsMoveAsOnAGpu) {
  unsigned* out = zeroedWords();
  launch(R"(
    struct Launch { unsigned* out; unsigned low, high; };
    extern "C" __global__ void kernel(const __grid_constant__ Launch l) {
      l.out[0] = __funnelshift_r(l.low, l.high, 40);
      l.out[1] = __byte_perm(l.low, l.high, 0x0527);
    })",
         1, 1, nullptr, std::pair(out, 0x7766554433221100));
  CALL(cuCtxSynchronize);
  assertEqual(out[0], 0x44332211);
  assertEqual(out[1], 0x00552277);
}

static const char* const COPY = R"(
  extern "C" __global__ void kernel(uint4* target, const uint4* source) { *target = *source; })";

TEST(aMisalignedLoadFailsTheDevice) {
  launch(COPY, 1, 1, nullptr, zeroedWords(), zeroedWords() + 2);
  FAILS(MISALIGNED_ADDRESS, cuCtxSynchronize);
}

TEST(aStoreBeyondMemoryFailsOnlyThatDevice) {
  launch(COPY, 1, 1, nullptr, OUTPUT_OF(char*, cuMemAlloc_v2, 4096) + 4096, zeroedWords());
  FAILS(ILLEGAL_ADDRESS, cuCtxSynchronize);
  FAILS(ILLEGAL_ADDRESS, cuStreamQuery, 0);
  useDevice(1);
  CALL(cuCtxSynchronize);
}

TEST(lanesAtDifferentBarriersFailTheDevice) {
  launch(R"(
    extern "C" __global__ void kernel(int half) {
      if (threadIdx.x < half) __syncwarp(); else __syncthreads();
    })",
         1, 32, nullptr, 16);
  FAILS(LAUNCH_FAILED, cuCtxSynchronize);
}

TEST(aNewerCompilerIsRefused, "EMULATOR_NVRTC_VERSION=13000") {
  Handle module;
  FAILS(INVALID_IMAGE, cuModuleLoadData, &module, compiled(COPY).data());
}
