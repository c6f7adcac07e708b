// CUDA's mathematical and bit-manipulation functions.
#pragma once
#include "language.h"

inline float __uint_as_float(unsigned x) { return emulator::bitCast<float>(x); }
inline float __int_as_float(int x) { return emulator::bitCast<float>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bitCast<unsigned>(x); }
inline int __float_as_int(float x) { return emulator::bitCast<int>(x); }
inline double __longlong_as_double(long long x) { return emulator::bitCast<double>(x); }
inline long long __double_as_longlong(double x) { return emulator::bitCast<long long>(x); }

// Saturates, and gives 0 for NaN.
inline unsigned __float2uint_rn(float x) {
  return x >= 0x1p32f ? ~0u : x > 0 ? unsigned(__builtin_rintf(x)) : 0;
}

inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> shift % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) << shift % 32 >> 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = 1ull * high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

// These ignore NaN and put -0 below +0. For integers they are the usual min and max.
template <class A, class B>
auto min(A first, B second) {
  decltype(first + second) a = first, b = second;
  return b != b || a < b || (a == b && __builtin_signbit(double(a))) ? a : b;
}
template <class A, class B>
auto max(A first, B second) {
  decltype(first + second) a = first, b = second;
  return b != b || a > b || (a == b && __builtin_signbit(double(b))) ? a : b;
}

inline float fminf(float a, float b) { return min(a, b); }
inline float fmaxf(float a, float b) { return max(a, b); }
inline float fmin(float a, float b) { return min(a, b); }
inline float fmax(float a, float b) { return max(a, b); }
inline double fmin(double a, double b) { return min(a, b); }
inline double fmax(double a, double b) { return max(a, b); }

inline float fabsf(float x) { return __builtin_fabsf(x); }
inline double fabs(double x) { return __builtin_fabs(x); }
inline float sqrtf(float x) { return __builtin_sqrtf(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float __fdividef(float a, float b) { return a / b; }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isnan(double x) { return x != x; }
