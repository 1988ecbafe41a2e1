// The innermost loop of the contractions of 8-bit integers.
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
constexpr bool kMultipliesBytes = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

#if HWY_TARGET == HWY_SCALAR
template <int kInWord>
void sum_tile(const IntegerTile& tile, std::int32_t* results, std::int64_t stride) {
  const auto* left = static_cast<const std::int16_t*>(tile.left);
  for (std::int64_t i = 0; i < kTileRows * kWidth; ++i) {
    std::int32_t sum = 0;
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

template <int kInWord>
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
        accumulators[i] = hn::ReorderWidenMulAccumulate(
            Integers(), kInWord == 2 ? left : sum_pairs_of_products(left, right[v]),
            kInWord == 2 ? right[v] : hn::Set(Shorts(), 1), accumulators[i], others[i]);
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    hn::StoreU(hn::RearrangeToOddPlusEven(accumulators[i], others[i]), Integers(),
               results + i / kVectors * stride + i % kVectors * kLanes);
  }
}
#endif

void multiply_integer_tile_here(const IntegerTile& tile) {
  const auto sum = kMultipliesBytes && tile.in_word == 4 ? sum_tile<4> : sum_tile<2>;
  if (tile.rows == kTileRows && tile.columns == kWidth) return sum(tile, tile.result, tile.stride);
  std::array<std::int32_t, kTileRows * kWidth> results;
  sum(tile, results.data(), kWidth);
  for (int row = 0; row < tile.rows; ++row)
    std::copy_n(&results[row * kWidth], tile.columns, tile.result + row * tile.stride);
}

int integer_panel_width_here() { return kWidth; }
bool multiplies_bytes_here() { return kMultipliesBytes; }

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(multiply_integer_tile_here);
HWY_EXPORT(integer_panel_width_here);
HWY_EXPORT(multiplies_bytes_here);

void multiply_integer_tile(const IntegerTile& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_integer_tile_here)(tile);
}
int integer_panel_width() { return HWY_DYNAMIC_DISPATCH(integer_panel_width_here)(); }
bool multiplies_bytes() { return HWY_DYNAMIC_DISPATCH(multiplies_bytes_here)(); }

}  // namespace taut::cpu::simd
#endif
