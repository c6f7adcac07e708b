// The element types. Each defines how an element is Stored, the Wide type in which elements are
// reduced, and the conversions between the two. The results equal the host's bit for bit.
#pragma once
#include "ptx.cuh"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// Sums and products are taken in the unsigned type Wraps, where overflow is defined.
template <class Element, class Number, class Wraps>
struct Integer {
  typedef Element Stored;
  typedef Number Wide;
  static constexpr Wide GREATEST = Wide(-1) < Wide(1) ? Wide(~Wraps(0) >> 1) : ~Wide(0);

  static Wide identity(int op) {
    return op == OP_MIN ? GREATEST : op == OP_MAX ? ~GREATEST : Wide(op == OP_PROD);
  }
  static Wide ofBits(u64 bits) { return Wide(bits); }
  static Wide widen(Stored x) { return x; }
  static Stored narrow(Wide x) { return Stored(x); }
  static Wide sum(Wide a, Wide b) { return Wraps(a) + Wraps(b); }
  static Wide product(Wide a, Wide b) { return Wraps(a) * Wraps(b); }
  static Wide least(Wide a, Wide b) { return a < b ? a : b; }
  static Wide greatest(Wide a, Wide b) { return a < b ? b : a; }
  static Wide divide(Wide sum, u64 divisor) { return Wide(Stored(sum)) / Wide(divisor); }
};

// The GPU's min and max ignore NaN and put -0 below +0, as jccl's must.
template <class Number>
struct Floating {
  typedef Number Wide;

  // Returns NaN, 1 or -0. It chooses among their bits, since NVRTC 12.0 makes a chosen -0.0f +0.
  static Wide identity(int op) {
    bool extreme = op == OP_MIN || op == OP_MAX;
    return __uint_as_float(extreme ? 0x7fc00000 : op == OP_PROD ? 0x3f800000 : 0x80000000);
  }
  static Wide ofBits(u64 bits) {
    return sizeof(Wide) == 4 ? Wide(__uint_as_float(bits)) : Wide(__longlong_as_double(bits));
  }
  static Wide sum(Wide a, Wide b) { return a + b; }
  static Wide product(Wide a, Wide b) { return a * b; }
  static Wide least(Wide a, Wide b) { return fmin(a, b); }
  static Wide greatest(Wide a, Wide b) { return fmax(a, b); }
  static Wide divide(Wide sum, u64 divisor) { return sum / ofBits(divisor); }
};

// Drops the lowest bits, rounding to nearest even.
template <int DROPPED>
u32 roundOff(u32 bits) {
  return (bits + (1 << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1)) >> DROPPED;
}

struct Float64 : Floating<double> {
  typedef u64 Stored;
  static double widen(u64 x) { return __longlong_as_double(x); }
  static u64 narrow(double x) { return x != x ? 0x7ff8000000000000 : __double_as_longlong(x); }
};

struct Float32 : Floating<float> {
  typedef u32 Stored;
  static float widen(u32 x) { return __uint_as_float(x); }
  static u32 narrow(float x) { return x != x ? 0x7fc00000 : __float_as_uint(x); }
};

struct Float16 : Floating<float> {
  typedef u16 Stored;
  static float widen(u16 x) { return halfToFloat(x); }
  static u16 narrow(float x) { return x != x ? 0x7e00 : floatToHalf(x); }
#ifdef HAS_PAIR_CONVERSIONS
  static u32 narrowNumbers(float low, float high) { return floatsToHalves(low, high); }
#endif
};

struct BFloat16 : Floating<float> {
  typedef u16 Stored;
  static float widen(u16 x) { return __uint_as_float(u32(x) << 16); }
  static u16 narrow(float x) { return x != x ? 0x7fc0 : roundOff<16>(__float_as_uint(x)); }
#ifdef HAS_PAIR_CONVERSIONS
  static u32 narrowNumbers(float low, float high) { return floatsToBFloat16s(low, high); }
#endif
};

// Rounds to an 8-bit float, saturating at LARGEST.
template <int MANTISSA, int BIAS, int LARGEST>
u8 toFloat8(float x) {
  float size = fminf(fabsf(x), LARGEST);
  u32 normal = roundOff<23 - MANTISSA>(__float_as_uint(size)) - ((127 - BIAS) << MANTISSA);
  u32 subnormal = __float2uint_rn(size * (1 << (BIAS - 1 + MANTISSA)));
  u32 sign = __float_as_uint(x) >> 24 & 0x80;
  return x != x ? 0x7f : sign | (size < 1.0f / (1 << (BIAS - 1)) ? subnormal : normal);
}

struct Float8E4M3 : Floating<float> {
  typedef u8 Stored;
  static float widen(u8 x) {
    // The bits are moved into a half, whose exponent bias is greater by 8.
    u16 half = (x & 0x7f) == 0x7f ? 0x7e00 : (x & 0x80) << 8 | (x & 0x7f) << 7;
    return Float16::widen(half) * 256;
  }
  static u8 narrow(float x) { return toFloat8<3, 7, 448>(x); }
};

struct Float8E5M2 : Floating<float> {
  typedef u8 Stored;
  static float widen(u8 x) { return Float16::widen(x << 8); }
  static u8 narrow(float x) { return isinf(x) ? (x < 0 ? 0xfc : 0x7c) : toFloat8<2, 15, 57344>(x); }
};

// Calls `action` with a value of the struct for a TYPE_ constant.
template <class Action>
__forceinline__ auto withType(int type, Action action) {
  switch (type) {
    case TYPE_INT8: return action(Integer<signed char, int, u32>());
    case TYPE_UINT8: return action(Integer<u8, u32, u32>());
    case TYPE_INT32: return action(Integer<int, int, u32>());
    case TYPE_UINT32: return action(Integer<u32, u32, u32>());
    case TYPE_INT64: return action(Integer<i64, i64, u64>());
    case TYPE_UINT64: return action(Integer<u64, u64, u64>());
    case TYPE_FLOAT16: return action(Float16());
    case TYPE_FLOAT64: return action(Float64());
    case TYPE_BFLOAT16: return action(BFloat16());
    case TYPE_FLOAT8_E4M3: return action(Float8E4M3());
    case TYPE_FLOAT8_E5M2: return action(Float8E5M2());
    default: return action(Float32());
  }
}

// Loads an element, and returns the bits of its Wide number.
__noinline__ u64 factorAt(int type, const void* element) {
  return withType(type, [&](auto tag) {
    typedef decltype(tag) T;
    typename T::Wide factor = T::widen(*(const typename T::Stored*)element);
    u64 bits = 0;
    memcpy(&bits, &factor, sizeof(factor));
    return bits;
  });
}
