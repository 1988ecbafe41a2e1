// A matmul with packed weights. Each thread unpacks a few columns at a time, which stay in its
// cache.
#include <bit>

#include "backends/cpu/run/product.h"
#include "backends/cpu/run/simd.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

class Unpacker {
 public:
  Unpacker(const loop::PackedWeights& weights, const runtime::Call& call)
      : weights_(weights),
        call_(call),
        halves_(2 * weights.row_bytes()),
        zeros_(weights.row_blocks() + kSpare, static_cast<float>(weights.default_zero_point)) {}

  /// Gives one element of the result for each row of weights from `first` on.
  void multiply_halves(const float* arranged, int64_t first, int64_t count, float* result) {
    const int64_t blocks = weights_.row_blocks();
    const int64_t row_bytes = weights_.row_bytes();
    const bool has_zeros = weights_.zeros.buffer >= 0;
    const std::uint8_t* values = go_to(first, count);
    for (int64_t i = 0; i < count; ++i) {
      result[i] = simd::inner_product_of_halves(arranged, values + i * row_bytes, weights_.length,
                                                weights_.block, scales_.data() + i * blocks,
                                                zeros_.data() + (has_zeros ? i * blocks : 0));
    }
  }

  void unpack(int64_t row, float* result) {
    const std::uint8_t* quantized = go_to(row, 1);
    if (weights_.bits == 4) simd::split_bytes(quantized, halves_.data(), weights_.row_bytes());
    simd::dequantize_row(weights_.bits == 4 ? halves_.data() : quantized, weights_.values.type,
                         weights_.length, weights_.block, scales_.data(), zeros_.data(), result);
  }

 private:
  static constexpr int64_t kSpare = 8;  ///< For `inner_product_of_halves`.

  /// Reads these rows' scales and zero points, and returns their values.
  const std::uint8_t* go_to(int64_t row, int64_t rows) {
    read(weights_.scales, row, rows, scales_);
    if (weights_.zeros.buffer >= 0) read(weights_.zeros, row, rows, zeros_);
    return static_cast<const std::uint8_t*>(call_.buffers[weights_.values.buffer]) +
           row * weights_.row_bytes();
  }

  void read(const loop::PackedWeights::Part& part, int64_t row, int64_t rows,
            std::vector<float>& to) const {
    const int64_t count = weights_.row_blocks();
    to.resize(rows * count + kSpare);
    simd::convert_to_floats(
        runtime::offset_by(call_.buffers[part.buffer], storage_bytes(part.type, row * count)),
        part.type, to.data(), rows * count);
  }

  const loop::PackedWeights& weights_;
  const runtime::Call& call_;
  std::vector<std::uint8_t> halves_;
  std::vector<float> scales_, zeros_;
};

class WeightOnlyGemmLaunch : public Launch {
 public:
  WeightOnlyGemmLaunch(const WeightOnlyGemmStep& step, const Bindings& sizes)
      : step_(step),
        shape_(evaluate(step.matmul.sizes.left(), sizes)),
        strides_(evaluate(step.matmul.left.view.strides, sizes)),
        offset_(storage_bytes(step.matmul.type, evaluate(step.matmul.left.view.offset, sizes))) {}

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    constexpr int64_t kFewRows = 8;
    const Tensor left =
        gather_strided(runtime::offset_by(call.buffers[step_.matmul.left.buffer], offset_),
                       step_.matmul.type, shape_, strides_)
            .cast(DataType::float32);
    if (shape_[1] == 1 && multiply_one_row(call, site, left.values<float>().data())) return;
    const int64_t width = simd::panel_width();
    const int64_t columns = step_.weights.rows;
    const int64_t cost = width * shape_[2] * (shape_[1] + 8) / 32;
    run_parallel(site, ceil_div(columns, width), cost, [&](int64_t begin, int64_t end) {
      const float* rows = left.values<float>().data();
      const int64_t last = std::min(end * width, columns);
      shape_[1] <= kFewRows ? by_column(call, rows, begin * width, last)
                            : by_panel(call, rows, begin * width, last);
    });
  }

 private:
  /// Returns false, with nothing done, unless `inner_product_of_halves` takes the operands.
  bool multiply_one_row(const runtime::Call& call, const LaunchSite& site,
                        const float* left) const {
    constexpr int64_t kRowsAtOnce = 32;
    const loop::PackedWeights& weights = step_.weights;
    if (weights.bits != 4 || weights.length % simd::kHalvesStep != 0 || weights.block < 8 ||
        !std::has_single_bit(static_cast<std::uint64_t>(weights.block)))
      return false;
    std::vector<float> arranged(weights.length / 8 * 9);
    if (!simd::arrange_for_halves(left, weights.length, arranged.data())) return false;
    auto* result = static_cast<float*>(call.buffers[step_.result]);
    run_parallel(site, weights.rows, weights.length / 64, [&](int64_t begin, int64_t end) {
      Unpacker unpacker(weights, call);
      for (int64_t row = begin; row < end; row += kRowsAtOnce)
        unpacker.multiply_halves(arranged.data(), row, std::min(kRowsAtOnce, end - row),
                                 result + row);
    });
    return true;
  }

  void by_column(const runtime::Call& call, const float* left, int64_t first, int64_t end) const {
    const int64_t depth = shape_[2];
    Unpacker unpacker(step_.weights, call);
    std::vector<float> weights(depth);
    auto* result = static_cast<float*>(call.buffers[step_.result]);
    for (int64_t column = first; column < end; ++column) {
      unpacker.unpack(column, weights.data());
      for (int64_t row = 0; row < shape_[1]; ++row)
        result[row * step_.weights.rows + column] =
            simd::inner_product(left + row * depth, weights.data(), depth);
    }
  }

  void by_panel(const runtime::Call& call, const float* left, int64_t first, int64_t end) const {
    const int64_t depth = shape_[2];
    const int64_t width = simd::panel_width();
    const int64_t pitch = depth + 16;  // or the columns would share a set of the cache
    Unpacker unpacker(step_.weights, call);
    std::vector<float> weights(width * pitch);
    Tensor panel = uninitialized_tensor(DataType::float32, {packed_count(depth, width)});
    for (; first < end; first += width) {
      const int64_t count = std::min(width, end - first);
      for (int64_t i = 0; i < count; ++i) unpacker.unpack(first + i, weights.data() + i * pitch);
      pack_panels(weights.data(), depth, count, 1, pitch, panel.values<float>().data());
      multiply({.rows = shape_[1],
                .columns = count,
                .depth = depth,
                .locate = [&](int64_t row, const float** runs) { *runs = left + row * depth; },
                .packed = panel.values<float>().data(),
                .epilogue = {.result = static_cast<float*>(call.buffers[step_.result]) + first},
                .stride = step_.weights.rows});
    }
  }

  const WeightOnlyGemmStep& step_;
  Shape shape_, strides_;
  int64_t offset_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(WeightOnlyGemmStep step) {
  return std::make_unique<SimpleKernel<WeightOnlyGemmStep, WeightOnlyGemmLaunch>>(std::move(step));
}

}  // namespace taut::cpu
