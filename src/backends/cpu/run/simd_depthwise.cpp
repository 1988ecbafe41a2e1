// The innermost loop of a depthwise convolution: a few pixels share each load of the weights.

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

/// Takes as many channels from `channel` on as fill its vectors, and returns the first one left.
template <int kPixels, int kVectors, class Tag>
HWY_INLINE std::int64_t convolve_channels(const DepthwiseRun& run, std::int64_t pixel,
                                          std::int64_t channel) {
  constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
  for (; channel + kVectors * kLanes <= run.channels; channel += kVectors * kLanes) {
    hn::Vec<Tag> sums[kPixels * kVectors];
#pragma GCC unroll 12
    for (int i = 0; i < kPixels * kVectors; ++i) sums[i] = hn::Zero(Tag());
    for (const DepthwiseRun::Tap tap : run.taps) {
      const float* input = run.input + (tap.input + pixel * run.step + channel);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const auto weights = hn::LoadU(Tag(), run.weights + tap.weights + channel + v * kLanes);
#pragma GCC unroll 4
        for (int i = 0; i < kPixels; ++i) {
          auto& sum = sums[i * kVectors + v];
          sum = hn::MulAdd(weights, hn::LoadU(Tag(), input + i * run.step + v * kLanes), sum);
        }
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < kPixels * kVectors; ++i) {
      const std::int64_t own = channel + i % kVectors * kLanes;
      const std::int64_t at = (pixel + i / kVectors) * run.channels + own;
      auto sum = sums[i];
      if (run.start != nullptr) sum = hn::Add(sum, hn::LoadU(Tag(), run.start + at));
      if (run.bias != nullptr) sum = hn::Add(sum, hn::LoadU(Tag(), run.bias + own));
      hn::StoreU(sum, Tag(), run.result + at);
    }
  }
  return channel;
}

template <int kPixels, int kVectors>
HWY_INLINE void convolve_pixels(const DepthwiseRun& run, std::int64_t pixel) {
  std::int64_t channel = convolve_channels<kPixels, kVectors, Floats>(run, pixel, 0);
  channel = convolve_channels<kPixels, 1, Floats>(run, pixel, channel);
  convolve_channels<kPixels, 1, hn::CappedTag<float, 1>>(run, pixel, channel);
}

void convolve_depthwise_here(const DepthwiseRun& given) {
  const DepthwiseRun run = given;  // or each store would make the compiler read it again
  std::int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) convolve_pixels<4, 2>(run, pixel);
  for (; pixel < run.pixels; ++pixel) convolve_pixels<1, 4>(run, pixel);
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(convolve_depthwise_here);

void convolve_depthwise(const DepthwiseRun& run) {
  HWY_DYNAMIC_DISPATCH(convolve_depthwise_here)(run);
}

}  // namespace taut::cpu::simd
#endif
