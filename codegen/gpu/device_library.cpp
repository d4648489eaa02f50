#include "codegen/gpu/device_library.h"

#include <fmt/core.h>

namespace frit::codegen::gpu {
namespace {

constexpr std::string_view basics = R"(
using u8 = unsigned char;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
// The halves are only ever their bits.
using f16 = unsigned short;
using bf16 = unsigned short;

#define DEVICE static __device__ __forceinline__

template <class To, class From> DEVICE To bitcast(From value) {
  union { From from; To to; } both = {value};
  return both.to;
}
)";

constexpr std::string_view cuda_dialect = R"(
DEVICE u32 shuffle_word(u32 word, i32 lane) { return __shfl_sync(0xffffffffu, word, lane); }
)";

constexpr std::string_view hip_dialect = R"(
#pragma clang fp contract(off)
DEVICE u32 shuffle_word(u32 word, i32 lane) { return __shfl(word, lane, warp_lanes); }
)";

constexpr std::string_view scalars = R"(
#ifdef __CUDA_ARCH__
DEVICE f32 from_f16(f16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE f16 to_f16(f32 value) {
  f16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
DEVICE f32 from_f16(f16 bits) { return f32(bitcast<_Float16>(bits)); }
DEVICE f16 to_f16(f32 value) {
#ifdef __AMDGCN__
  asm("" : "+v"(value));  // Or this rounding could be merged with the one before it.
#endif
  return bitcast<f16>(_Float16(value));
}
#endif
DEVICE f32 from_bf16(bf16 bits) { return bitcast<f32>(u32(bits) << 16); }
DEVICE bf16 to_bf16(f32 value) {
#if __CUDA_ARCH__ >= 800
  u32 word;  // The instruction that rounds two is the faster one.
  asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(word) : "f"(value));
  return bf16(word);
#else
  const u32 bits = bitcast<u32>(value);
  return value != value ? 0x7fc0 : bf16((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
#endif
}

// Neighbouring halves stay in one word, and one instruction rounds two.
DEVICE u16 low_half(u32 word) { return u16(word); }
DEVICE u16 high_half(u32 word) { return u16(word >> 16); }
DEVICE u32 pair_of(u16 low, u16 high) { return u32(high) << 16 | low; }
#if __CUDA_ARCH__ >= 800
DEVICE u32 to_f16_pair(f32 low, f32 high) {
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
DEVICE u32 to_bf16_pair(f32 low, f32 high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
#else
DEVICE u32 to_f16_pair(f32 low, f32 high) { return pair_of(to_f16(low), to_f16(high)); }
DEVICE u32 to_bf16_pair(f32 low, f32 high) { return pair_of(to_bf16(low), to_bf16(high)); }
#endif
// A bf16 above sixteen zeros is already the f32 of the same value.
DEVICE f32 rounded_to_bf16(f32 value) { return bitcast<f32>(to_bf16_pair(0, value)); }

template <class T> constexpr bool is_signed = T(-1) < T(0);

// NaN and what is out of range become the lowest signed value.
template <class T, class Real> DEVICE T to_integer(Real value) {
  constexpr u64 limit = 1ull << (8 * sizeof(T) - 1);
  if constexpr (is_signed<T>) {
    return value < Real(limit) && value > -Real(limit) ? T(value) : T(limit);
  } else {
    return T(to_integer<i64>(value >= Real(limit) ? value - Real(0x1p64) : value));
  }
}

// Integers wrap, so their arithmetic is done without a sign.
template <class T> struct WordFor { using Type = u32; };
template <> struct WordFor<i64> { using Type = u64; };
template <> struct WordFor<u64> { using Type = u64; };
template <> struct WordFor<f64> { using Type = u64; };
template <class T> using Word = typename WordFor<T>::Type;

template <class T> DEVICE bool is_negative(T a) { return is_signed<T> && i64(a) < 0; }
template <class T> DEVICE bool is_minus_one(T a) { return is_signed<T> && i64(a) == -1; }
template <class T> DEVICE T add(T a, T b) { return T(Word<T>(a) + Word<T>(b)); }
template <class T> DEVICE T sub(T a, T b) { return T(Word<T>(a) - Word<T>(b)); }
template <class T> DEVICE T mul(T a, T b) { return T(Word<T>(a) * Word<T>(b)); }
template <class T> DEVICE T neg(T a) { return sub(T(0), a); }
template <class T> DEVICE T abs(T a) { return is_negative(a) ? neg(a) : a; }
template <class T> DEVICE T div(T a, T b) { return b == 0 ? T(0) : is_minus_one(b) ? neg(a) : T(a / b); }
template <class T> DEVICE T rem(T a, T b) { return b == 0 || is_minus_one(b) ? T(0) : T(a % b); }
template <class T> DEVICE T floor_div(T a, T b) {
  const T rest = rem(a, b);
  return div(a, b) - (rest != 0 && (rest ^ b) < 0);
}
template <class T> DEVICE T shift_left(T a, T count) {
  return Word<T>(count) < 8 * sizeof(T) ? T(Word<T>(a) << count) : T(0);
}
template <class T> DEVICE T shift_right(T a, T count) {
  return Word<T>(count) < 8 * sizeof(T) ? T(a >> count) : T(is_negative(a) ? -1 : 0);
}
DEVICE f32 add(f32 a, f32 b) { return a + b; }
DEVICE f64 add(f64 a, f64 b) { return a + b; }
DEVICE f32 mul(f32 a, f32 b) { return a * b; }
DEVICE f64 mul(f64 a, f64 b) { return a * b; }
template <class T> DEVICE T min(T a, T b) { return (a < b) | (a != a) ? a : b; }
template <class T> DEVICE T max(T a, T b) { return (a > b) | (a != a) ? a : b; }
)";

constexpr std::string_view memory = R"(
// Neighbouring elements that move in one access.
template <class T, int count> struct alignas(count * sizeof(T)) Pack { T lanes[count]; };

template <int count, class T> DEVICE bool starts_pack(const T* address) {
  return u64(address) % sizeof(Pack<T, count>) == 0;
}

struct alignas(16) Fault { i64 check, value; };

// One store fills the record, so that a check and its value stay together.
template <class T> DEVICE T checked(T value, bool valid, Fault* fault, i64 check) {
  if (!valid && *(volatile i64*)&fault->check == 0) *fault = Fault{check, i64(value)};
  return valid ? value : T(0);
}
)";

constexpr std::string_view reductions = R"(
template <class T, class Position> struct Ranked { T value; Position position; };

// A product of some of a row's factors may be out of range where the running product is not. With
// an exponent of its own, it cannot turn a 0 into NaN, or a finite product into infinity.
struct Scaled { f64 significand; i64 exponent; };
DEVICE Scaled scaled(f64 value, i64 exponent) {
  i32 own = 0;
  const f64 significand = ::frexp(value, &own);
  return {significand, exponent + own};
}
DEVICE f64 unscaled(Scaled a) {
  return ::ldexp(a.significand, i32(min<i64>(max<i64>(a.exponent, -4096), 4096)));
}
DEVICE Scaled mul(Scaled a, Scaled b) {
  return scaled(a.significand * b.significand, a.exponent + b.exponent);
}

struct Sum { template <class T> DEVICE T apply(T a, T b) { return add(a, b); } };
struct Prod { template <class T> DEVICE T apply(T a, T b) { return mul(a, b); } };
struct Min { template <class T> DEVICE T apply(T a, T b) { return min(a, b); } };
struct Max { template <class T> DEVICE T apply(T a, T b) { return max(a, b); } };

// NaN beats any number, and of equals the first wins.
template <bool greatest> struct FirstBest {
  template <class T> DEVICE bool beats(T a, T b) { return !(greatest ? a <= b : a >= b) & (b == b); }
  template <class T> DEVICE T apply(T a, T b) {
    const bool second = beats(b.value, a.value) | (!beats(a.value, b.value) & (b.position < a.position));
    return {second ? b.value : a.value, second ? b.position : a.position};
  }
};
using ArgMin = FirstBest<false>;
using ArgMax = FirstBest<true>;

// A narrow element is swapped as part of the aligned word that holds it.
template <class Op, class T> DEVICE void combine_by_swapping(T* address, T value) {
  const u32 offset = u64(address) % sizeof(Word<T>);
  Word<T>* word = (Word<T>*)((char*)address - offset);
  Word<T> seen = *(volatile Word<T>*)word;
  for (;;) {
    Word<T> next;
    if constexpr (sizeof(T) < 4) {
      const u32 mask = ((1u << 8 * sizeof(T)) - 1) << 8 * offset;
      next = (seen & ~mask) | (u32(Op::apply(T(seen >> 8 * offset), value)) << 8 * offset & mask);
    } else {
      next = bitcast<Word<T>>(Op::apply(bitcast<T>(seen), value));
    }
    const Word<T> found = next == seen ? seen : atomicCAS(word, seen, next);
    if (found == seen) return;
    seen = found;
  }
}
template <class Op, class T> DEVICE void combine(Op, T* address, T value) {
  combine_by_swapping<Op>(address, value);
}
DEVICE void combine(Min, i32* address, i32 value) { atomicMin(address, value); }
DEVICE void combine(Max, i32* address, i32 value) { atomicMax(address, value); }
DEVICE void combine(Sum, i32* address, i32 value) { atomicAdd((u32*)address, u32(value)); }
DEVICE void combine(Sum, i64* address, i64 value) { atomicAdd((u64*)address, u64(value)); }
DEVICE void combine(Sum, f64* address, f64 value) { atomicAdd(address, value); }
// This instruction flushes subnormals to zero, which a sum with a larger value cannot show.
DEVICE void combine(Sum, f32* address, f32 value) {
  if (::fabsf(value) < 0x1p-100f) {
    combine_by_swapping<Sum>(address, value);
  } else {
    atomicAdd(address, value);
  }
}
)";

constexpr std::string_view teams = R"(
template <class T> DEVICE T shuffle(T value, i32 lane) {
  if constexpr (sizeof(T) == 8) {
    const u64 bits = bitcast<u64>(value);
    const u64 high = shuffle_word(u32(bits >> 32), lane);
    return bitcast<T>(high << 32 | shuffle_word(u32(bits), lane));
  } else if constexpr (sizeof(T) == 4) {
    return bitcast<T>(shuffle_word(bitcast<u32>(value), lane));
  } else {
    return T(shuffle_word(u32(value), lane));
  }
}
template <class T, class Position>
DEVICE Ranked<T, Position> shuffle(Ranked<T, Position> ranked, i32 lane) {
  return {shuffle(ranked.value, lane), shuffle(ranked.position, lane)};
}
DEVICE Scaled shuffle(Scaled a, i32 lane) {
  return {shuffle(a.significand, lane), shuffle(a.exponent, lane)};
}

// `threads` threads of a block, `stride` apart, that share an accumulator. All the threads of the
// block must make each call. A team that spans warps needs a cell for each of its parts.
template <int block, int threads, int stride> struct Team {
  static constexpr int in_warp =
      stride >= warp_lanes ? 1 : threads < warp_lanes / stride ? threads : warp_lanes / stride;
  static constexpr int warps = threads / in_warp;

  DEVICE i32 lane() { return threadIdx.x % warp_lanes; }
  DEVICE i32 place_in_warp() { return threadIdx.x / stride % in_warp; }
  DEVICE i32 own_warp() { return threadIdx.x / (stride * in_warp) % warps; }
  DEVICE i32 cell(i32 warp) {
    const i32 team = threadIdx.x / (stride * threads) * stride + threadIdx.x % stride;
    return warp * (block / threads) + team;
  }

  // Partners take their operands in the same order, so that they get the same bits.
  template <class Op, class T> DEVICE T join_in_warp(T value) {
#pragma unroll
    for (i32 distance = stride; distance < stride * in_warp; distance *= 2) {
      const T other = shuffle(value, lane() ^ distance);
      value = lane() & distance ? Op::apply(other, value) : Op::apply(value, other);
    }
    return value;
  }

  // Gives every thread the total.
  template <class Op, class T> DEVICE T join(Op, T value, T identity, void* exchange) {
    value = join_in_warp<Op>(value);
    if constexpr (warps > 1) {
      T* cells = (T*)exchange;
      if (place_in_warp() == 0) cells[cell(own_warp())] = value;
      __syncthreads();
      value = identity;
      for (i32 warp = place_in_warp(); warp < warps; warp += in_warp) {
        const T part = cells[cell(warp)];
        value = Op::apply(value, part);
      }
      __syncthreads();
      value = join_in_warp<Op>(value);
    }
    return value;
  }

  // Gives each thread the carry with the values of those before it, and adds all to the carry.
  template <class Op, class T> DEVICE T scan(Op, T& carry, T value, void* exchange) {
#pragma unroll
    for (i32 distance = 1; distance < in_warp; distance *= 2) {
      const T earlier = shuffle(value, (lane() - distance * stride) & (warp_lanes - 1));
      if (place_in_warp() >= distance) value = Op::apply(earlier, value);
    }
    T before = carry;
    if constexpr (warps > 1) {
      T* cells = (T*)exchange;
      if (place_in_warp() == in_warp - 1) cells[cell(own_warp())] = value;
      __syncthreads();
      for (i32 warp = 0; warp < warps; ++warp) {
        if (warp == own_warp()) before = carry;
        carry = Op::apply(carry, cells[cell(warp)]);
      }
      __syncthreads();
    } else if constexpr (in_warp > 1) {
      carry = Op::apply(carry, shuffle(value, lane() | (in_warp - 1) * stride));
    } else {
      carry = Op::apply(carry, value);
    }
    if constexpr (in_warp > 1) {
      const T earlier = shuffle(value, (lane() - stride) & (warp_lanes - 1));
      if (place_in_warp() > 0) before = Op::apply(before, earlier);
    }
    return before;
  }
};
)";

}  // namespace

std::string device_library(const Architecture& architecture) {
  return fmt::format("{}\nconstexpr i32 warp_lanes = {};{}{}{}{}{}", basics,
                     architecture.warp_lanes,
                     architecture.dialect == Dialect::cuda ? cuda_dialect : hip_dialect, scalars,
                     memory, reductions, teams);
}

}  // namespace frit::codegen::gpu
