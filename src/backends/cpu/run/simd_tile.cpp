// The innermost loop of every contraction. It reads its left operand through row pointers, so a
// convolution needs no copy of its input.
#include <algorithm>
#include <array>

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_tile.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/run/simd_partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
/// As many as leave the accumulators in registers: 12 of 16, or 24 of 32.
constexpr int kVectors = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 2;
constexpr std::int64_t kWidth = kVectors * kLanes;

HWY_INLINE Vector load(const float* from, bool is_partial, std::int64_t count) {
  return is_partial ? load_first(Tag(), from, count) : hn::LoadU(Tag(), from);
}

/// Only the first kUsed vectors of the panel have columns, and the last of them may have fewer.
template <int kRows, int kUsed>
void multiply_panel(const Tile& tile) {
  Vector accumulators[kRows][kUsed];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kUsed; ++i) accumulators[i / kUsed][i % kUsed] = hn::Zero(Tag());
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row)
    hwy::Prefetch((tile.start != nullptr ? tile.start : tile.result) + row * tile.stride);

  const float* panel = tile.panel;
  const char* ahead = tile.ahead;
  const std::int64_t ahead_bytes = tile.ahead_bytes;
  for (std::int64_t tap = 0; tap < tile.taps; ++tap) {
    std::array<const float*, kRows> left;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) left[row] = tile.left[tap * kTileRows + row];
    for (std::int64_t k = tile.offset, end = k + tile.depth; k < end; ahead += ahead_bytes) {
      __builtin_prefetch(ahead, 0, 2);  // all at once, they would hold up the loads
#pragma GCC unroll 1                    // more would spill
      for (const std::int64_t last = std::min(k + kStepsEachPrefetch, end); k < last;
           ++k, panel += kWidth) {
        Vector right[kUsed];
#pragma GCC unroll 4
        for (int v = 0; v < kUsed; ++v) right[v] = hn::Load(Tag(), panel + v * kLanes);
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row) {
          const Vector element = hn::Set(Tag(), left[row][k]);
#pragma GCC unroll 4
          for (int v = 0; v < kUsed; ++v)
            accumulators[row][v] = hn::MulAdd(element, right[v], accumulators[row][v]);
        }
      }
    }
  }

  const Tile own = tile;  // or each store would make the compiler read it again
  const std::int64_t rest = own.columns - (kUsed - 1) * kLanes;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kUsed; ++i) {
    const bool is_partial = i % kUsed == kUsed - 1 && rest < kLanes;
    const std::int64_t column = i % kUsed * kLanes;
    const std::int64_t at = i / kUsed * own.stride + column;
    Vector sum = accumulators[i / kUsed][i % kUsed];
    if (own.start != nullptr) sum = hn::Add(sum, load(own.start + at, is_partial, rest));
    if (own.bias != nullptr) sum = hn::Add(sum, load(own.bias + column, is_partial, rest));
    if (own.relu) sum = hn::IfThenZeroElse(hn::Lt(sum, hn::Zero(Tag())), sum);
    is_partial ? store_first(sum, Tag(), own.result + at, rest)
               : hn::StoreU(sum, Tag(), own.result + at);
  }
}

template <int kUsed>
HWY_INLINE void multiply_vectors(const Tile& tile) {
  if constexpr (kUsed > 1) {
    if (tile.columns <= (kUsed - 1) * kLanes) return multiply_vectors<kUsed - 1>(tile);
  }
  static constexpr std::array kByRows{multiply_panel<1, kUsed>, multiply_panel<2, kUsed>,
                                      multiply_panel<3, kUsed>, multiply_panel<4, kUsed>,
                                      multiply_panel<5, kUsed>, multiply_panel<kTileRows, kUsed>};
  kByRows[tile.rows - 1](tile);
}

void multiply_tile_here(const Tile& tile) { multiply_vectors<kVectors>(tile); }

int panel_width_here() { return kWidth; }

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(multiply_tile_here);
HWY_EXPORT(panel_width_here);

void multiply_tile(const Tile& tile) { HWY_DYNAMIC_DISPATCH(multiply_tile_here)(tile); }
int panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width_here)(); }

}  // namespace taut::cpu::simd
#endif
