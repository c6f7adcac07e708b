// All that the kernels say in PTX.
#pragma once

// The GPU's clock.
unsigned long long now() {
  unsigned long long nanos;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanos));
  return nanos;
}

// From sm_90 on, a kernel is started before the one ahead of it in its stream has ended, which
// hides the delay of a launch. It calls this before it touches what that one may write.
void awaitKernelAhead() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the stream's next kernel start early. Its blocks take up multiprocessors while they wait for
// this one to end, and could keep a peer's kernel from starting. So this is only called once this
// kernel no longer waits for that.
void startKernelBehind() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Reads a flag, and with it what its writer had written before. Cheaper than a fence.
unsigned long long acquire(const volatile unsigned long long* flag, bool beyondThisGpu) {
  unsigned long long value;
  if (beyondThisGpu) {
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  } else {
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  }
  return value;
}

// Comes before the store of a flag. Unlike __threadfence, it does not order later loads after it.
void release(bool beyondThisGpu) {
  if (beyondThisGpu) {
    asm volatile("fence.acq_rel.sys;" ::: "memory");
  } else {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  }
}

// These tell the compiler where a pointer leads, which saves a look at each access.
template <class T>
__forceinline__ T* inShared(T* pointer) {
  __builtin_assume(__isShared(pointer));
  return pointer;
}

template <class T>
__forceinline__ T* inGlobal(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

float halfToFloat(unsigned short half) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
  return wide;
}

// Rounds to nearest even.
unsigned short floatToHalf(float wide) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(wide));
  return half;
}
