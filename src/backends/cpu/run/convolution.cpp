// A convolution is a product for each group, whose rows are pixels and whose runs are taps.
#include <array>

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

/// A window over three axes. One over fewer has sizes of 1 in front.
struct Geometry {
  using Triple = std::array<int64_t, 3>;
  Triple input, result, size, strides, dilations, pad_before;

  Geometry(const loop::Convolution& conv, const Bindings& sizes)
      : input(last_three(evaluate(conv.input_shape, sizes), conv, 1)),
        result(last_three(evaluate(conv.result_shape, sizes), conv, 1)),
        size(last_three(evaluate(conv.window.size, sizes), conv, 1)),
        strides(last_three(conv.window.strides, conv, 1)),
        dilations(last_three(conv.window.dilations, conv, 1)),
        pad_before(last_three(evaluate(conv.window.pad_before, sizes), conv, 0)) {}

  static Triple last_three(const Shape& list, const loop::Convolution& conv, int64_t filler) {
    Triple triple{filler, filler, filler};
    std::copy_backward(list.end() - conv.window.rank(), list.end(), triple.end());
    return triple;
  }

  /// Calls `visit` for each tap of a result pixel, with the input pixel under it or -1 for padding.
  template <class Visitor>
  void for_each_tap(int64_t pixel, const Visitor& visit) const {
    Triple corner;
    for (int axis = 2; axis >= 0; --axis) {
      corner[axis] = pixel % result[axis] * strides[axis] - pad_before[axis];
      pixel /= result[axis];
    }
    const auto step = [&](int64_t outer, int axis, int64_t tap) {
      const int64_t at = corner[axis] + tap * dilations[axis];
      return outer < 0 || at < 0 || at >= input[axis] ? -1 : outer * input[axis] + at;
    };
    for (int64_t z = 0; z < size[0]; ++z) {
      for (int64_t y = 0; y < size[1]; ++y) {
        const int64_t line = step(step(pixel, 0, z), 1, y);
        for (int64_t x = 0; x < size[2]; ++x) visit(step(line, 2, x));
      }
    }
  }
};

class ConvolutionLaunch : public Launch {
 public:
  ConvolutionLaunch(const ConvolutionStep& step, const Bindings& sizes)
      : step_(step),
        filters_(step.convolution, sizes),
        geometry_(step.convolution, sizes),
        zeros_(filters_.channels),
        input_count_(evaluate(product(step.convolution.input_shape), sizes)),
        pixels_(evaluate(step.convolution.result_pixels(), sizes)) {}

  int64_t workspace_bytes() const override {
    return step_.packs_weights ? 0 : filters_.packed_bytes();
  }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    const void* weights = call.buffers[step_.convolution.weights];
    if (!step_.packs_weights) filters_.pack(weights, call.workspace);
    const auto* packed = static_cast<const float*>(step_.packs_weights ? weights : call.workspace);
    std::vector<float> storage;
    const float* input =
        as_floats(call.buffers[step_.convolution.input], filters_.type, input_count_, storage);

    multiply_all(site, filters_.groups, [&](int64_t group) {
      const auto locate = [this, first = input + group * filters_.channels](int64_t pixel,
                                                                            const float** runs) {
        geometry_.for_each_tap(pixel, [&](int64_t source) {
          *runs = source < 0 ? zeros_.data() : first + source * filters_.groups * filters_.channels;
          runs += simd::kTileRows;
        });
      };
      Product product{.rows = pixels_,
                      .columns = filters_.count,
                      .taps = filters_.taps,
                      .depth = filters_.channels,
                      .locate = locate,
                      .packed = packed + group * filters_.packed_each(),
                      .stride = filters_.groups * filters_.count};
      product.set_epilogue(step_.epilogue, call, 0, group * filters_.count);
      return product;
    });
  }

 private:
  const ConvolutionStep& step_;
  Filters filters_;
  Geometry geometry_;
  std::vector<float> zeros_;
  int64_t input_count_, pixels_;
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
    return packed;
  }
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(ConvolutionStep step) {
  return std::make_unique<ConvolutionKernel>(std::move(step));
}

}  // namespace taut::cpu
