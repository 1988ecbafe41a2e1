// One row times weights of 4 bits, in integers. Each block of the row is rounded to 16 bits, with a
// scale of its own. A 16-bit lane holds four weights, and a pair of lanes is within one block.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_short_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
bool round_to_shorts_here(const float* /*left*/, const ShortRow& /*row*/) { return false; }
void multiply_shorts_here(const ShortRow& /*row*/, const NibbleRows& /*weights*/,
                          float* /*result*/) {}
#else
namespace hn = hwy::HWY_NAMESPACE;
// Only x86 adds adjacent products, so elsewhere a whole vector must be within one block.
using Floats = hn::CappedTag<float, HWY_ARCH_X86 ? 8 : 4>;
using Words = hn::RebindToSigned<Floats>;
using Shorts = hn::Repartition<std::int16_t, Floats>;

constexpr std::int64_t kLanes = hn::MaxLanes(Floats()), kStep = 8 * kLanes;

/// A step's elements lie as four vectors, one for each weight of a lane.
bool round_to_shorts_here(const float* left, const ShortRow& row) {
  for (std::int64_t first = 0; first < row.length; first += row.block) {
    const std::int64_t end = std::min(first + row.block, row.length);
    float largest = 0;
    float sum = 0;
    for (std::int64_t i = first; i < end; ++i) {
      largest = std::max(largest, std::abs(left[i]));
      sum += left[i];
    }
    if (!std::isfinite(sum) || largest > 1e30F || (largest != 0 && largest < 1e-30F)) return false;
    const float factor = largest == 0 ? 0 : 32767 / largest;
    std::int32_t total = 0;
    for (std::int64_t i = first; i < end; ++i) {
      constexpr float kMagic = 0x1.8p23F;  // adding it rounds
      const auto rounded = static_cast<std::int16_t>(left[i] * factor + kMagic - kMagic);
      row.values[i / kStep * kStep + i % 4 * (kStep / 4) + i % kStep / 4] = rounded;
      total += rounded;
    }
    row.scales[first / row.block] = largest / 32767;
    row.sums[first / row.block] = static_cast<float>(total);
  }
  return true;
}

HWY_INLINE hn::Vec<Words> multiply_step(const std::uint8_t* bytes, const std::int16_t* left) {
  const hn::RebindToUnsigned<Shorts> bits;
  const auto packed = hn::BitCast(bits, hn::LoadU(hn::Repartition<std::uint8_t, Floats>(), bytes));
  const auto low = hn::Set(bits, 15);
  const hn::Vec<decltype(bits)> weights[4] = {
      hn::And(packed, low), hn::And(hn::ShiftRight<4>(packed), low),
      hn::And(hn::ShiftRight<8>(packed), low), hn::ShiftRight<12>(packed)};
  auto sum = hn::Zero(Words());
  auto other = sum;  // unused on x86
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    sum = hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(Shorts(), weights[i]),
                                        hn::LoadU(Shorts(), left + i * (kStep / 4)), sum, other);
  }
  return hn::Add(sum, other);
}

void multiply_shorts_here(const ShortRow& row, const NibbleRows& weights, float* result) {
  constexpr std::int64_t kBytesAhead = 2048;
  const int shift = std::countr_zero(static_cast<std::uint64_t>(row.block));
  const std::int64_t length = row.length;
  const std::int64_t blocks = (length + row.block - 1) >> shift;
  const auto block_of_lane = hn::IndicesFromVec(
      Floats(), hn::ShiftRightSame(hn::ShiftLeft<3>(hn::Iota(Words(), 0)), std::min(shift, 30)));
  const std::int16_t* const left = row.values;
  float* const factors = weights.scratch;
  const std::uint8_t* bytes = weights.bytes;
  for (std::int64_t i = 0; i < weights.count; ++i) {
    const float* scales = weights.scales + i * blocks;
    const float* zeros = weights.zeros + i * weights.zeros_stride;
    auto total = hn::Zero(Floats());
    for (std::int64_t block = 0; block < blocks; block += kLanes) {
      const auto within = hn::FirstN(Floats(), blocks - block);
      const auto both =
          hn::Mul(hn::LoadU(Floats(), scales + block), hn::LoadU(Floats(), row.scales + block));
      const auto offsets =
          hn::Mul(hn::LoadU(Floats(), zeros + block), hn::LoadU(Floats(), row.sums + block));
      hn::StoreU(both, Floats(), factors + i * blocks + block);
      total = hn::Add(total, hn::IfThenElseZero(within, hn::Mul(both, offsets)));
    }
    result[i] = hn::GetLane(hn::SumOfLanes(Floats(), total));
  }
  // Apart from the loop above, since a load that straddles two fresh stores stalls.
  for (std::int64_t i = 0; i < weights.count; ++i) {
    auto total = hn::Zero(Floats());
    for (std::int64_t first = 0; first < length; first += kStep, bytes += kStep / 2) {
      __builtin_prefetch(bytes + kBytesAhead);
      const auto factor = hn::TableLookupLanes(
          hn::LoadU(Floats(), factors + i * blocks + (first >> shift)), block_of_lane);
      total =
          hn::MulAdd(hn::ConvertTo(Floats(), multiply_step(bytes, left + first)), factor, total);
    }
    result[i] = hn::GetLane(hn::SumOfLanes(Floats(), total)) - result[i];
  }
}
#endif

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(round_to_shorts_here);
HWY_EXPORT(multiply_shorts_here);

bool round_to_shorts(const float* left, const ShortRow& row) {
  return HWY_DYNAMIC_DISPATCH(round_to_shorts_here)(left, row);
}
void multiply_shorts(const ShortRow& row, const NibbleRows& weights, float* result) {
  HWY_DYNAMIC_DISPATCH(multiply_shorts_here)(row, weights, result);
}

}  // namespace taut::cpu::simd
#endif
