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

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
/// As many as leave the accumulators in registers: 12 of 16, or 24 of 32.
constexpr int kVectors = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 2;
constexpr std::int64_t kWidth = kVectors * kLanes;

template <int kRows>
void multiply_whole_panel(const Tile& tile) {
  Vector accumulators[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    accumulators[i / kVectors][i % kVectors] = hn::Zero(Tag());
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
        Vector right[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) right[v] = hn::Load(Tag(), panel + v * kLanes);
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row) {
          const Vector element = hn::Set(Tag(), left[row][k]);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v)
            accumulators[row][v] = hn::MulAdd(element, right[v], accumulators[row][v]);
        }
      }
    }
  }

  const Tile own = tile;  // or each store would make the compiler read it again
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const std::int64_t column = i % kVectors * kLanes;
    const std::int64_t at = i / kVectors * own.stride + column;
    Vector sum = accumulators[i / kVectors][i % kVectors];
    if (own.start != nullptr) sum = hn::Add(sum, hn::LoadU(Tag(), own.start + at));
    if (own.bias != nullptr) sum = hn::Add(sum, hn::LoadU(Tag(), own.bias + column));
    if (own.relu) sum = hn::IfThenZeroElse(hn::Lt(sum, hn::Zero(Tag())), sum);
    hn::StoreU(sum, Tag(), own.result + at);
  }
}

void multiply_tile_here(const Tile& tile) {
  static constexpr std::array kByRows{multiply_whole_panel<1>, multiply_whole_panel<2>,
                                      multiply_whole_panel<3>, multiply_whole_panel<4>,
                                      multiply_whole_panel<5>, multiply_whole_panel<kTileRows>};
  if (tile.columns == kWidth) return kByRows[tile.rows - 1](tile);

  // The last panel of a ragged matrix goes through a buffer.
  std::array<float, kTileRows * kWidth> results{};
  std::array<float, kWidth> bias{};
  for (int row = 0; tile.start != nullptr && row < tile.rows; ++row)
    std::copy_n(tile.start + row * tile.stride, tile.columns, &results[row * kWidth]);
  if (tile.bias != nullptr) std::copy_n(tile.bias, tile.columns, bias.data());
  Tile whole = tile;
  whole.start = whole.result = results.data();
  whole.bias = bias.data();
  whole.stride = kWidth;
  kByRows[tile.rows - 1](whole);
  for (int row = 0; row < tile.rows; ++row)
    std::copy_n(&results[row * kWidth], tile.columns, tile.result + row * tile.stride);
}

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
