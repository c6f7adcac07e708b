// All of the kernels' inline PTX. The emulator replaces this file.
#pragma once

// Returns the GPU's clock in nanoseconds.
unsigned long long now() {
  unsigned long long nanos;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanos));
  return nanos;
}

// Waits for the previous kernel of the stream. From sm_90 on, a kernel can start before that one
// has ended, which hides the launch latency. It must call this before it touches memory that the
// previous kernel may write.
void awaitKernelAhead() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the stream's next kernel start early. Its blocks occupy multiprocessors while they wait for
// this kernel to end, and could keep a peer's kernel from starting. So call this only when this
// kernel no longer waits for a peer's kernel to start.
void startKernelBehind() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Reads a flag with acquire semantics, which is cheaper than a fence.
unsigned long long acquire(const volatile unsigned long long* flag, bool beyondThisGpu) {
  unsigned long long value;
  if (beyondThisGpu) {
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  } else {
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  }
  return value;
}

// Orders earlier accesses before the store of a flag. Unlike __threadfence, it does not order later
// loads after that store.
void release(bool beyondThisGpu) {
  if (beyondThisGpu) {
    asm volatile("fence.acq_rel.sys;" ::: "memory");
  } else {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  }
}

// These tell the compiler a pointer's address space, which saves a check at each access.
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
