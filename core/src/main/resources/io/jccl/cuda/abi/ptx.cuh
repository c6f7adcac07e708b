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

// Keeps the compiler from computing a value later, where a small call would have to wait for it.
void computeNow(unsigned& value) { asm volatile("" : "+r"(value)); }
void computeNow(int& value) { asm volatile("" : "+r"(value)); }

template <class T>
void computeNow(T*& pointer) {
  asm volatile("" : "+l"(pointer));
}

// Reads a flag with acquire semantics, which is cheaper than a fence.
unsigned long long acquire(const volatile unsigned long long* flag) {
  unsigned long long value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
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

// Stores two words with one instruction. Each word is atomic for every GPU and the host, but the
// pair is not.
void storePair(volatile void* at, unsigned long long low, unsigned long long high) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(low), "l"(high)
               : "memory");
}

// Loads two words with one instruction, each of them atomically.
void loadPair(const volatile void* at, unsigned long long& low, unsigned long long& high) {
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(low), "=l"(high)
               : "l"(at)
               : "memory");
}

// Like loadPair, with acquire semantics.
void acquirePair(const volatile void* at, unsigned long long& low, unsigned long long& high) {
  asm volatile("ld.acquire.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(low), "=l"(high)
               : "l"(at)
               : "memory");
}

// These tell the compiler a pointer's address space, which saves a check at each access. They must
// not use __builtin_assume: NVRTC 12.0 to 13.3 can take it for false, and then delete the caller.
template <class T>
__forceinline__ T* inShared(T* pointer) {
  unsigned long long address;
  asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return (T*)__cvta_shared_to_generic(address);
}

template <class T>
__forceinline__ T* inGlobal(T* pointer) {
  unsigned long long address;
  asm("cvta.to.global.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return (T*)__cvta_global_to_generic(address);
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

#if __CUDA_ARCH__ >= 800
#define HAS_PAIR_CONVERSIONS

// These round two floats to nearest even, with one instruction.
unsigned floatsToHalves(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

unsigned floatsToBFloat16s(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
#endif

// Orders a stall report's words for the host. It is no part of any protocol between ranks.
void fenceForHost() { __threadfence_system(); }

#define OFFSET_OF(Struct, field) __INTADDR__(&((Struct*)0)->field)
