// One row times weights of 4 bits. A lane holds a word of eight weights. Each is masked in place,
// so the left operand is divided by the power of 16 that this leaves on it.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_halves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 8>;
using Words = hn::RebindToSigned<Floats>;

constexpr std::int64_t kLanes = hn::MaxLanes(Floats());
constexpr std::int64_t kBytesAhead = 2048;
constexpr int kInWord = 8,
              kTop = kInWord - 1;  // the top one is shifted down, or it would be signed

/// For each vector of words: a vector for each of their weights, and one of those eight's sums.
bool arrange_for_halves_here(const float* left, std::int64_t count, float* arranged) {
  int is_odd = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const float size = std::abs(left[i]);
    is_odd |= static_cast<int>(size != 0) &
              (static_cast<int>(size < 1e-30F) | static_cast<int>(!(size < 1e30F)));
  }
  for (const float* end = left + count; left < end; arranged += (kInWord + 1) * kLanes) {
    for (std::int64_t lane = 0; lane < kLanes; ++lane, left += kInWord) {
      float sum = 0;
      for (int i = 0; i < kInWord; ++i) {
        arranged[i * kLanes + lane] = left[i] / static_cast<float>(i == kTop ? 1 : 1 << 4 * i);
        sum += left[i];
      }
      arranged[kInWord * kLanes + lane] = sum;
    }
  }
  return is_odd == 0;
}

float inner_product_of_halves_here(const float* arranged, const std::uint8_t* bytes,
                                   std::int64_t count, std::int64_t block, const float* scales,
                                   const float* zeros) {
  const int shift = std::countr_zero(static_cast<std::uint64_t>(block));
  const auto block_of_lane = hn::IndicesFromVec(
      Floats(), hn::ShiftRightSame(hn::ShiftLeft<3>(hn::Iota(Words(), 0)), std::min(shift, 30)));
  auto total = hn::Zero(Floats());
  for (std::int64_t first = 0; first < count;
       first += kInWord * kLanes, arranged += (kInWord + 1) * kLanes) {
    const auto for_each_lane = [&](const float* values) {
      return hn::TableLookupLanes(hn::LoadU(Floats(), values + (first >> shift)), block_of_lane);
    };
    __builtin_prefetch(bytes + first / 2 + kBytesAhead);
    const auto words = hn::LoadU(Words(), reinterpret_cast<const std::int32_t*>(bytes + first / 2));
    const auto top = hn::And(hn::ShiftRight<4 * kTop>(words), hn::Set(Words(), 15));
    hn::Vec<Floats> sums[2] = {
        hn::Mul(hn::ConvertTo(Floats(), top), hn::LoadU(Floats(), arranged + kTop * kLanes)),
        hn::Neg(hn::Mul(for_each_lane(zeros), hn::LoadU(Floats(), arranged + kInWord * kLanes)))};
#pragma GCC unroll 7
    for (int i = 0; i < kTop; ++i) {
      const auto weights = hn::ConvertTo(Floats(), hn::And(words, hn::Set(Words(), 15 << 4 * i)));
      sums[i % 2] = hn::MulAdd(weights, hn::LoadU(Floats(), arranged + i * kLanes), sums[i % 2]);
    }
    total = hn::MulAdd(hn::Add(sums[0], sums[1]), for_each_lane(scales), total);
  }
  return hn::GetLane(hn::SumOfLanes(Floats(), total));
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(arrange_for_halves_here);
HWY_EXPORT(inner_product_of_halves_here);

bool arrange_for_halves(const float* left, std::int64_t count, float* arranged) {
  return HWY_DYNAMIC_DISPATCH(arrange_for_halves_here)(left, count, arranged);
}
float inner_product_of_halves(const float* arranged, const std::uint8_t* bytes, std::int64_t count,
                              std::int64_t block, const float* scales, const float* zeros) {
  return HWY_DYNAMIC_DISPATCH(inner_product_of_halves_here)(arranged, bytes, count, block, scales,
                                                            zeros);
}

}  // namespace taut::cpu::simd
#endif
