// The innermost loop of the contractions of 8-bit integers.
#if defined(__aarch64__)
#include <sys/auxv.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_integer_tile.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Integers = hn::ScalableTag<std::int32_t>;

constexpr std::int64_t kLanes = hn::MaxLanes(Integers());
constexpr int kVectors = kLanes == 16 ? 4 : 2;
constexpr std::int64_t kWidth = kVectors * kLanes;

// Highway 1.0 has no dot products of bytes, and no target for them. In assembly they need neither.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
ByteProducts byte_products_here() {
  return __builtin_cpu_supports("avx512vnni") ? ByteProducts::vnni : ByteProducts::pairs;
}
#define TAUT_DOT(SUM, A, B) asm("vpdpbusd %2, %1, %0" : "+v"(SUM) : "v"(A), "v"(B))
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
ByteProducts byte_products_here() {
  constexpr unsigned kAvxVnni = 1 << 4;  // of leaf 7, subleaf 1
  unsigned features = 0, unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return (features & kAvxVnni) != 0 ? ByteProducts::vnni : ByteProducts::pairs;
}
#define TAUT_DOT(SUM, A, B) asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(SUM) : "x"(A), "x"(B))
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
ByteProducts byte_products_here() {
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? ByteProducts::neon : ByteProducts::none;
}
#define TAUT_DOT(SUM, A, B) \
  asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(SUM) : "w"(A), "w"(B))
#else
ByteProducts byte_products_here() { return ByteProducts::none; }
#define TAUT_DOT(SUM, A, B)
#endif

#if HWY_TARGET == HWY_SCALAR
template <int kInWord, bool kHasDot = false>
void sum_tile(const IntegerTile& tile, std::int32_t* results, std::int64_t stride) {
  const auto* left = static_cast<const std::int16_t*>(tile.left);
  for (std::int64_t i = 0; i < kTileRows * kWidth; ++i) {
    std::int32_t sum = tile.start[i % kWidth];
    for (std::int64_t k = 0; k < 2 * tile.words; ++k)
      sum += left[i / kWidth * 2 * tile.words + k] *
             tile.panel[(k / 2 * kWidth + i % kWidth) * 2 + k % 2];
    results[i / kWidth * stride + i % kWidth] = sum;
  }
}
#else
using Shorts = hn::Repartition<std::int16_t, Integers>;

/// Of the unsigned bytes of `left` and the signed ones of `right`. Highway 1.0 lacks this.
HWY_INLINE hn::Vec<Shorts> sum_pairs_of_products([[maybe_unused]] hn::Vec<Shorts> left,
                                                 hn::Vec<Shorts> right) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {_mm512_maddubs_epi16(left.raw, right.raw)};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(left.raw, right.raw)};
#else
  return right;  // never reached
#endif
}

template <int kInWord, bool kHasDot = false>
void sum_tile(const IntegerTile& tile, std::int32_t* results, std::int64_t stride) {
  hn::Vec<Integers> accumulators[kTileRows * kVectors];
  hn::Vec<Integers> others[kTileRows * kVectors];  // unused on x86
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) accumulators[i] = others[i] = hn::Zero(Integers());
  for (std::int64_t word = 0; word < tile.words; ++word) {
    hn::Vec<Shorts> right[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const std::int8_t* own = tile.panel + kInWord * (word * kWidth + v * kLanes);
      right[v] =
          kInWord == 2
              ? hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<std::int8_t, Shorts>(), own))
              : hn::BitCast(Shorts(), hn::LoadU(hn::Repartition<std::int8_t, Shorts>(), own));
    }
#pragma GCC unroll 6
    for (int row = 0; row < kTileRows; ++row) {
      std::int32_t elements = 0;
      std::memcpy(&elements, static_cast<const std::int32_t*>(tile.left) + row * tile.words + word,
                  sizeof elements);
      const auto left = hn::BitCast(Shorts(), hn::Set(Integers(), elements));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int i = row * kVectors + v;
        if constexpr (kHasDot) {
          auto sum = accumulators[i];  // an array in an asm operand would stay in memory
          TAUT_DOT(sum.raw, left.raw, right[v].raw);
          accumulators[i] = sum;
          continue;
        }
        accumulators[i] = hn::ReorderWidenMulAccumulate(
            Integers(), kInWord == 2 ? left : sum_pairs_of_products(left, right[v]),
            kInWord == 2 ? right[v] : hn::Set(Shorts(), 1), accumulators[i], others[i]);
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    const auto sum =
        kHasDot ? accumulators[i] : hn::RearrangeToOddPlusEven(accumulators[i], others[i]);
    hn::StoreU(hn::Add(sum, hn::LoadU(Integers(), tile.start + i % kVectors * kLanes)), Integers(),
               results + i / kVectors * stride + i % kVectors * kLanes);
  }
}
#endif
#undef TAUT_DOT

void multiply_integer_tile_here(const IntegerTile& tile) {
  static const auto sum_bytes =
      byte_products_here() == ByteProducts::pairs ? sum_tile<4> : sum_tile<4, true>;
  const auto sum = tile.in_word == 4 ? sum_bytes : sum_tile<2>;
  if (tile.rows == kTileRows && tile.columns == kWidth) return sum(tile, tile.result, tile.stride);
  std::array<std::int32_t, kTileRows * kWidth> results;
  sum(tile, results.data(), kWidth);
  for (int row = 0; row < tile.rows; ++row)
    std::copy_n(&results[row * kWidth], tile.columns, tile.result + row * tile.stride);
}

int integer_panel_width_here() { return kWidth; }

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(multiply_integer_tile_here);
HWY_EXPORT(integer_panel_width_here);
HWY_EXPORT(byte_products_here);

void multiply_integer_tile(const IntegerTile& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_integer_tile_here)(tile);
}
int integer_panel_width() { return HWY_DYNAMIC_DISPATCH(integer_panel_width_here)(); }

ByteProducts byte_products() {
  static const ByteProducts found = HWY_DYNAMIC_DISPATCH(byte_products_here)();
  return found;
}

}  // namespace taut::cpu::simd
#endif
