// A direct depthwise convolution. A line of the result is a run of pixels whose windows lie inside
// the input's line, and single pixels at its ends, which leave out the taps that are padding.
#include "backends/cpu/run/geometry.h"
#include "backends/cpu/run/product.h"

namespace taut::cpu {
namespace {

/// For bytes that have become floats, into int32. A float holds the sum of 512 products exactly.
void convolve_integers(simd::DepthwiseRun run) {
  constexpr std::size_t kMostTaps = 512;
  const int64_t count = run.pixels * run.channels;
  auto* const totals = reinterpret_cast<std::int32_t*>(run.result);
  run.result = thread_scratch(count);
  std::fill_n(totals, count, 0);
  for (auto rest = run.taps; !rest.empty(); rest = rest.subspan(run.taps.size())) {
    run.taps = rest.first(std::min(rest.size(), kMostTaps));
    simd::convolve_depthwise(run);
    for (int64_t i = 0; i < count; ++i) totals[i] += static_cast<std::int32_t>(run.result[i]);
  }
}

class DepthwiseLaunch : public Launch {
 public:
  DepthwiseLaunch(const DepthwiseStep& step, const Bindings& sizes)
      : step_(step),
        geometry_(step.convolution, sizes),
        channels_(evaluate(step.convolution.channels(), sizes)),
        taps_(evaluate(product(step.convolution.window.size), sizes)),
        input_count_(evaluate(product(step.convolution.input_shape), sizes)),
        pixels_(evaluate(step.convolution.result_pixels(), sizes)) {
    const Geometry& g = geometry_;
    const int64_t last_corner = g.input[2] - 1 - (g.size[2] - 1) * g.dilations[2];
    inside_begin_ = -floor_quotient(-g.pad_before[2], g.strides[2]);
    inside_end_ =
        std::min(floor_quotient(last_corner + g.pad_before[2], g.strides[2]) + 1, g.result[2]);
  }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    const loop::Convolution& conv = step_.convolution;
    std::vector<float> input_storage;
    std::vector<float> weight_storage;
    const float* input =
        as_floats(call.buffers[conv.input], conv.type, input_count_, input_storage);
    const float* weights = as_floats(call.buffers[conv.weights],
                                     is_byte_integer(conv.type) ? DataType::int8 : conv.type,
                                     taps_ * channels_, weight_storage);
    run_parallel(site, pixels_, channels_ * (taps_ + 8) / 16,
                 [&](int64_t begin, int64_t end) { convolve(call, input, weights, begin, end); });
  }

 private:
  void convolve(const runtime::Call& call, const float* input, const float* weights, int64_t pixel,
                int64_t end) const {
    constexpr int64_t kRunFloats = 4096;  // so that the activation finds them in L1
    const int64_t longest_run = round_up(ceil_div(kRunFloats, std::max<int64_t>(channels_, 1)), 4);
    const simd::Map activate = BoundEpilogue::of(step_.epilogue, call).map();
    std::vector<simd::DepthwiseRun::Tap> taps;
    while (pixel < end) {
      const int64_t x = pixel % geometry_.result[2];
      const int64_t count = x < inside_begin_ || x >= inside_end_
                                ? 1
                                : std::min({inside_end_ - x, end - pixel, longest_run});
      taps.clear();
      int64_t tap = 0;
      geometry_.for_each_tap(pixel, [&](int64_t source) {
        if (source >= 0) taps.push_back({source * channels_, tap * channels_});
        ++tap;
      });
      const BoundEpilogue own = BoundEpilogue::of(step_.epilogue, call, pixel * channels_);
      const simd::DepthwiseRun run{.input = input,
                                   .weights = weights,
                                   .taps = taps,
                                   .pixels = count,
                                   .channels = channels_,
                                   .step = geometry_.strides[2] * channels_,
                                   .result = own.result,
                                   .start = own.residual,
                                   .bias = own.bias};
      is_byte_integer(step_.convolution.type) ? convolve_integers(run)
                                              : simd::convolve_depthwise(run);
      if (activate != nullptr) activate(own.result, own.result, own.result, count * channels_);
      pixel += count;
    }
  }

  const DepthwiseStep& step_;
  Geometry geometry_;
  int64_t channels_, taps_, input_count_, pixels_;
  int64_t inside_begin_, inside_end_;  ///< Along a line.
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(DepthwiseStep step) {
  return std::make_unique<SimpleKernel<DepthwiseStep, DepthwiseLaunch>>(std::move(step));
}

}  // namespace taut::cpu
