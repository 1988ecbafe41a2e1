// The transforms of Winograd's minimal filtering, a vector of channels at a time. The points come
// in the order 0, 1, -1, infinity; or +near, -near, +far, -far, infinity.

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;

constexpr float kNear2 = kNearPoint * kNearPoint, kFar2 = kFarPoint * kFarPoint;

/// factor * a + b
template <class V>
HWY_INLINE V scaled_sum(float factor, V a, V b) {
  return hn::MulAdd(hn::Set(hn::DFromV<V>(), factor), a, b);
}

/// Along one axis, in place.
template <int kSize, class V>
HWY_INLINE void to_points(V* d) {
  if constexpr (kSize == 2) {
    const V zero = hn::Sub(d[2], d[0]), plus = hn::Add(d[2], d[1]), minus = hn::Sub(d[2], d[1]);
    d[3] = hn::Sub(d[3], d[1]), d[0] = zero, d[1] = plus, d[2] = minus;
  } else {
    const V near_even = scaled_sum(-kFar2, d[1], d[3]), near_odd = scaled_sum(-kFar2, d[0], d[2]);
    const V far_even = scaled_sum(-kNear2, d[1], d[3]), far_odd = scaled_sum(-kNear2, d[0], d[2]);
    d[4] = scaled_sum(kNear2 * kFar2, d[0], scaled_sum(-kNear2 - kFar2, d[2], d[4]));
    d[0] = scaled_sum(kNearPoint, near_odd, near_even);
    d[1] = scaled_sum(-kNearPoint, near_odd, near_even);
    d[2] = scaled_sum(kFarPoint, far_odd, far_even);
    d[3] = scaled_sum(-kFarPoint, far_odd, far_even);
  }
}

/// Along one axis, into the first `kSize`.
template <int kSize, class V>
HWY_INLINE void from_points(V* m) {
  if constexpr (kSize == 2) {
    m[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    m[1] = hn::Add(hn::Sub(m[1], m[2]), m[3]);
  } else {
    const V near_even = hn::Add(m[0], m[1]), near_odd = hn::Sub(m[0], m[1]);
    const V far_even = hn::Add(m[2], m[3]), far_odd = hn::Sub(m[2], m[3]);
    m[0] = hn::Add(near_even, far_even);
    m[1] = scaled_sum(kNearPoint, near_odd, hn::Mul(hn::Set(hn::DFromV<V>(), kFarPoint), far_odd));
    m[2] = scaled_sum(kNear2, near_even, scaled_sum(kFar2, far_even, m[4]));
  }
}

/// Takes as many channels from `channel` on as fill its vectors, and returns the first one left.
template <int kSize, class Tag>
HWY_INLINE std::int64_t transform_inputs(const float* const* pixels, std::int64_t channel,
                                         std::int64_t channels, float* rows, std::int64_t stride) {
  constexpr int kPoints = kSize + 2;
  constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
  for (; channel + kLanes <= channels; channel += kLanes) {
    hn::Vec<Tag> halfway[kPoints][kPoints];
#pragma GCC unroll 6
    for (int x = 0; x < kPoints; ++x) {
      hn::Vec<Tag> column[kPoints];
      for (int y = 0; y < kPoints; ++y)
        column[y] = hn::LoadU(Tag(), pixels[y * kPoints + x] + channel);
      to_points<kSize>(column);
      for (int y = 0; y < kPoints; ++y) halfway[y][x] = column[y];
    }
#pragma GCC unroll 6
    for (int y = 0; y < kPoints; ++y) {
      to_points<kSize>(halfway[y]);
      for (int x = 0; x < kPoints; ++x)
        hn::StoreU(halfway[y][x], Tag(), rows + (y * kPoints + x) * stride + channel);
    }
  }
  return channel;
}

template <int kSize, class Tag>
HWY_INLINE std::int64_t transform_outputs(const WinogradResult& tile, std::int64_t channel,
                                          bool& is_finite) {
  constexpr int kPoints = kSize + 2;
  constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
  auto probe = hn::Zero(Tag());  // 0 times anything else is NaN
  for (; channel + kLanes <= tile.channels; channel += kLanes) {
    hn::Vec<Tag> halfway[kSize][kPoints];
#pragma GCC unroll 6
    for (int x = 0; x < kPoints; ++x) {
      hn::Vec<Tag> column[kPoints];
      for (int y = 0; y < kPoints; ++y)
        column[y] = hn::LoadU(Tag(), tile.rows + (y * kPoints + x) * tile.stride + channel);
      from_points<kSize>(column);
      for (int y = 0; y < kSize; ++y) halfway[y][x] = column[y];
    }
    const auto bias =
        tile.bias != nullptr ? hn::LoadU(Tag(), tile.bias + channel) : hn::Zero(Tag());
#pragma GCC unroll 4
    for (int y = 0; y < kSize; ++y) {
      from_points<kSize>(halfway[y]);
#pragma GCC unroll 4
      for (int x = 0; x < kSize; ++x) {
        const std::int64_t at = tile.pixels[y * kSize + x];
        if (at < 0) continue;
        probe = scaled_sum(0, halfway[y][x], probe);
        auto sum = hn::Add(halfway[y][x], bias);
        if (tile.start != nullptr) sum = hn::Add(sum, hn::LoadU(Tag(), tile.start + at + channel));
        hn::StoreU(sum, Tag(), tile.result + at + channel);
      }
    }
  }
  is_finite = is_finite && hn::AllFalse(Tag(), hn::IsNaN(probe));
  return channel;
}

template <int kSize>
void transform_patch_of(const float* const* pixels, std::int64_t channels, float* rows,
                        std::int64_t stride) {
  const std::int64_t done = transform_inputs<kSize, Floats>(pixels, 0, channels, rows, stride);
  transform_inputs<kSize, Single>(pixels, done, channels, rows, stride);
}

template <int kSize>
bool transform_result_of(const WinogradResult tile) {
  bool is_finite = true;
  const std::int64_t done = transform_outputs<kSize, Floats>(tile, 0, is_finite);
  transform_outputs<kSize, Single>(tile, done, is_finite);
  return is_finite;
}

void transform_patch_here(int size, const float* const* pixels, std::int64_t channels, float* rows,
                          std::int64_t stride) {
  (size == 2 ? transform_patch_of<2> : transform_patch_of<3>)(pixels, channels, rows, stride);
}

bool transform_result_here(const WinogradResult& tile) {
  return tile.size == 2 ? transform_result_of<2>(tile) : transform_result_of<3>(tile);
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(transform_patch_here);
HWY_EXPORT(transform_result_here);

void transform_patch(int size, const float* const* pixels, std::int64_t channels, float* rows,
                     std::int64_t stride) {
  HWY_DYNAMIC_DISPATCH(transform_patch_here)(size, pixels, channels, rows, stride);
}
bool transform_result(const WinogradResult& tile) {
  return HWY_DYNAMIC_DISPATCH(transform_result_here)(tile);
}

}  // namespace taut::cpu::simd
#endif
