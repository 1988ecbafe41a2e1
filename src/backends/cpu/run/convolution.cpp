// A convolution is a product for each group, whose rows are pixels and whose runs are taps.
#include "backends/cpu/run/geometry.h"
#include "backends/cpu/run/product.h"
#include "backends/cpu/run/simd.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

struct Filters {
  DataType type;
  int64_t groups, taps;
  int64_t count, channels;  ///< Of one group.

  Filters(const loop::Convolution& conv, const Bindings& sizes)
      : type(conv.type),
        groups(conv.groups),
        taps(evaluate(product(conv.window.size), sizes)),
        count(evaluate(conv.filters(), sizes) / groups),
        channels(evaluate(conv.channels(), sizes) / groups) {}

  int64_t packed_each() const { return packed_count(taps * channels, count); }
  int64_t packed_bytes() const { return storage_bytes(DataType::float32, groups * packed_each()); }

  void pack(const void* weights, void* packed) const {
    const int64_t depth = taps * channels;
    std::vector<float> storage;
    const float* source = as_floats(weights, type, groups * count * depth, storage);
    const bool depthwise = count == 1 && channels == 1;  // its weights have the filters innermost
    for (int64_t group = 0; group < groups; ++group) {
      pack_panels(source + group * (depthwise ? 1 : count * depth), depth, count,
                  depthwise ? groups : 1, depth,
                  static_cast<float*>(packed) + group * packed_each());
    }
  }
};

class ConvolutionLaunch : public RowLaunch {
 public:
  ConvolutionLaunch(const ConvolutionStep& step, const Bindings& sizes)
      : step_(step),
        filters_(step.convolution, sizes),
        geometry_(step.convolution, sizes),
        zeros_(filters_.channels),
        input_count_(evaluate(product(step.convolution.input_shape), sizes)),
        pixels_(evaluate(step.convolution.result_pixels(), sizes)),
        is_pointwise_(step.convolution.window.is_pointwise()) {}

  int64_t workspace_bytes() const override {
    return step_.packs_weights ? 0 : filters_.packed_bytes();
  }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    const void* weights = call.buffers[step_.convolution.weights];
    if (!step_.packs_weights) filters_.pack(weights, call.workspace);
    const void* packed = step_.packs_weights ? weights : call.workspace;
    std::vector<float> storage;
    const float* input =
        as_floats(call.buffers[step_.convolution.input], filters_.type, input_count_, storage);

    multiply_all(site, filters_.groups,
                 [&](int64_t group) { return product_of(call, input, packed, group); });
  }

  void run_rows(const runtime::Call& call, int64_t first, int64_t count) const override {
    const auto floats = [&](int buffer) { return static_cast<const float*>(call.buffers[buffer]); };
    for (int64_t group = 0; group < filters_.groups; ++group) {
      multiply_rows(product_of(call, floats(step_.convolution.input),
                               floats(step_.convolution.weights), group),
                    first, count);
    }
  }

 private:
  Product product_of(const runtime::Call& call, const float* input, const void* packed,
                     int64_t group) const {
    const auto locate = [this, first = input + group * filters_.channels](int64_t pixel,
                                                                          const float** runs) {
      const int64_t pitch = filters_.groups * filters_.channels;
      if (is_pointwise_) return void(*runs = first + pixel * pitch);
      geometry_.for_each_tap(pixel, [&](int64_t source) {
        *runs = source < 0 ? zeros_.data() : first + source * pitch;
        runs += simd::kTileRows;
      });
    };
    const DataType type = step_.packs_weights ? panel_type(filters_.type) : DataType::float32;
    return Product{.rows = pixels_,
                   .columns = filters_.count,
                   .taps = filters_.taps,
                   .depth = filters_.channels,
                   .locate = locate,
                   .packed = static_cast<const char*>(packed) +
                             storage_bytes(type, group * filters_.packed_each()),
                   .epilogue = BoundEpilogue::of(step_.epilogue, call, 0, group * filters_.count),
                   .stride = filters_.groups * filters_.count,
                   .packed_type = type};
  }

  const ConvolutionStep& step_;
  Filters filters_;
  Geometry geometry_;
  std::vector<float> zeros_;
  int64_t input_count_, pixels_;
  bool is_pointwise_;
};

class ConvolutionKernel : public SimpleKernel<ConvolutionStep, ConvolutionLaunch> {
 public:
  using SimpleKernel::SimpleKernel;

  std::optional<int> packed_buffer() const override {
    return step().packs_weights ? std::optional(step().convolution.weights) : std::nullopt;
  }

  runtime::Memory pack(const void* contents) const override {
    const Filters filters(step().convolution, {});
    runtime::Memory packed = allocate_host(filters.packed_bytes());
    filters.pack(contents, packed.get());
    return narrowed_panels(packed, filters.groups * filters.packed_each(),
                           panel_type(filters.type));
  }
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(ConvolutionStep step) {
  if (is_byte_integer(step.convolution.type)) return load_integer_step(std::move(step));
  return std::make_unique<ConvolutionKernel>(std::move(step));
}

}  // namespace taut::cpu
