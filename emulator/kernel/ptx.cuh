// Stands in for the kernels' own ptx.cuh, which says what each function is for.
#pragma once

inline unsigned long long now() { return clock64(); }

inline void pause(unsigned nanos) { __nanosleep(nanos); }

// In the emulator, a kernel never starts before the previous one has ended.
inline void awaitKernelAhead() {}
inline void startKernelBehind() {}

inline float halfToFloat(unsigned short half) { return emulator::bitCast<_Float16>(half); }

inline unsigned short floatToHalf(float wide) {
  return emulator::bitCast<unsigned short>(_Float16(wide));
}

inline unsigned long long acquire(const volatile unsigned long long* flag, bool) { return *flag; }

inline void release(bool) { __threadfence(); }

template <class T>
T* inShared(T* pointer) {
  return pointer;
}

template <class T>
T* inGlobal(T* pointer) {
  return pointer;
}
