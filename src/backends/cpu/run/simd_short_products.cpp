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
    auto sizes = hn::Zero(Floats());
    auto finite = sizes;  // it stays 0 unless an element is not
    for (std::int64_t i = first; i < end; i += kLanes) {
      sizes = hn::Max(sizes, hn::Abs(hn::LoadU(Floats(), left + i)));
      finite = hn::MulAdd(hn::LoadU(Floats(), left + i), hn::Zero(Floats()), finite);
    }
    const float largest = hn::GetLane(hn::MaxOfLanes(Floats(), sizes));
    if (hn::GetLane(hn::SumOfLanes(Floats(), finite)) != 0 || largest > 1e30F ||
        (largest != 0 && largest < 1e-30F))
      return false;
    const auto factor = hn::Set(Floats(), largest == 0 ? 0 : 32767 / largest);
    auto total = hn::Zero(Words());
    for (std::int64_t i = first; i < end; i += kLanes) {
      const auto rounded = hn::NearestInt(hn::Mul(hn::LoadU(Floats(), left + i), factor));
      total = hn::Add(total, rounded);
      std::int32_t lanes[kLanes];
      hn::StoreU(rounded, Words(), lanes);
      std::int16_t* const place = row.values + i / kStep * kStep + i % kStep / 4;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane)
        place[lane % 4 * (kStep / 4) + lane / 4] = static_cast<std::int16_t>(lanes[lane]);
    }
    row.scales[first / row.block] = largest / 32767;
    row.sums[first / row.block] = static_cast<float>(hn::GetLane(hn::SumOfLanes(Words(), total)));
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

/// Of row `i`: stores the products of its scales and the left operand's. Returns what its zero
/// points take from the result.
HWY_INLINE hn::Vec<Floats> join_scales(const ShortRow& row, const NibbleRows& weights,
                                       std::int64_t i, std::int64_t blocks) {
  const float* scales = weights.scales + i * blocks;
  const float* zeros = weights.zeros + i * weights.zeros_stride;
  auto total = hn::Zero(Floats());
  for (std::int64_t block = 0; block < blocks; block += kLanes) {
    const auto both =
        hn::Mul(hn::LoadU(Floats(), scales + block), hn::LoadU(Floats(), row.scales + block));
    const auto offsets =
        hn::Mul(hn::LoadU(Floats(), zeros + block), hn::LoadU(Floats(), row.sums + block));
    hn::StoreU(both, Floats(), weights.scratch + i * blocks + block);
    total = hn::Sub(
        total, hn::IfThenElseZero(hn::FirstN(Floats(), blocks - block), hn::Mul(both, offsets)));
  }
  return total;
}

/// Several rows share the left operand's loads, and hide each other's latency.
template <int kRows>
void multiply_rows(const ShortRow& row, const NibbleRows& weights, std::int64_t first_row,
                   float* result) {
  const int shift = std::countr_zero(static_cast<std::uint64_t>(row.block));
  const std::int64_t length = row.length;
  const std::int64_t blocks = (length + row.block - 1) >> shift;
  const auto block_of_lane = hn::IndicesFromVec(
      Floats(), hn::ShiftRightSame(hn::ShiftLeft<3>(hn::Iota(Words(), 0)), std::min(shift, 30)));
  const std::uint8_t* bytes = weights.bytes + first_row * length / 2;
  const std::uint8_t* ahead = bytes + std::max<std::int64_t>(kRows * length / 2, 4096);
  const float* factors = weights.scratch + first_row * blocks;
  hn::Vec<Floats> totals[kRows];
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) totals[i] = join_scales(row, weights, first_row + i, blocks);
  for (std::int64_t k = 0; k < length; k += kStep, ahead += kRows * kStep / 2) {
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + kRows * kStep / 4);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const auto factor = hn::TableLookupLanes(
          hn::LoadU(Floats(), factors + i * blocks + (k >> shift)), block_of_lane);
      const auto sums = multiply_step(bytes + i * (length >> 1) + (k >> 1), row.values + k);
      totals[i] = hn::MulAdd(hn::ConvertTo(Floats(), sums), factor, totals[i]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i)
    result[first_row + i] = hn::GetLane(hn::SumOfLanes(Floats(), totals[i]));
}

void multiply_shorts_here(const ShortRow& row, const NibbleRows& weights, float* result) {
  std::int64_t i = 0;
  for (; i + 4 <= weights.count; i += 4) multiply_rows<4>(row, weights, i, result);
  for (; i < weights.count; ++i) multiply_rows<1>(row, weights, i, result);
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
