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

  /// The same, for a row in 16-bit integers.
  void multiply_shorts(const simd::ShortRow& row, int64_t first, int64_t count, float* result) {
    const std::uint8_t* values = go_to(first, count);
    products_.resize(scales_.size());
    simd::multiply_shorts(row,
                          {.bytes = values,
                           .count = count,
                           .scales = scales_.data(),
                           .zeros = zeros_.data(),
                           .zeros_stride = weights_.zeros.buffer >= 0 ? weights_.row_blocks() : 0,
                           .scratch = products_.data()},
                          result);
  }

  void unpack(int64_t row, float* result) {
    const std::uint8_t* quantized = go_to(row, 1);
    if (weights_.bits == 4) simd::split_bytes(quantized, halves_.data(), weights_.row_bytes());
    simd::dequantize_row(weights_.bits == 4 ? halves_.data() : quantized, weights_.values.type,
                         weights_.length, weights_.block, scales_.data(), zeros_.data(), result);
  }

  static constexpr int64_t kSpare = 8;  ///< The floats that a vector may touch past an end.

 private:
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
  std::vector<float> scales_, zeros_, products_;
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
  /// Returns false, with nothing done, unless a kernel for one row takes the operands.
  bool multiply_one_row(const runtime::Call& call, const LaunchSite& site,
                        const float* left) const {
    const loop::PackedWeights& weights = step_.weights;
    if (weights.bits != 4 || weights.length % simd::kHalvesStep != 0 || weights.block < 8 ||
        !std::has_single_bit(static_cast<std::uint64_t>(weights.block)))
      return false;
    if (step_.may_round_rows && weights.block >= 32 && weights.block <= 1 << 15) {
      std::vector<std::int16_t> values(weights.length);
      std::vector<float> scales(weights.row_blocks() + Unpacker::kSpare);
      std::vector<float> sums(scales.size());
      const simd::ShortRow row{weights.length, weights.block, values.data(), scales.data(),
                               sums.data()};
      if (!simd::round_to_shorts(left, row)) return false;
      for_all_rows(call, site, row, &Unpacker::multiply_shorts);
      return true;
    }
    std::vector<float> arranged(weights.length / 8 * 9);
    if (!simd::arrange_for_halves(left, weights.length, arranged.data())) return false;
    for_all_rows(call, site, arranged.data(), &Unpacker::multiply_halves);
    return true;
  }

  template <class Left, class Multiply>
  void for_all_rows(const runtime::Call& call, const LaunchSite& site, const Left& left,
                    Multiply multiply) const {
    constexpr int64_t kRowsAtOnce = 32;
    const loop::PackedWeights& weights = step_.weights;
    auto* result = static_cast<float*>(call.buffers[step_.result]);
    // Long pieces, since each starts two streams from memory.
    const int64_t pieces = std::min<int64_t>(site.threads, weights.rows);
    run_parallel(
        site, pieces, weights.rows / pieces * weights.length / 64, [&](int64_t begin, int64_t end) {
          Unpacker unpacker(weights, call);
          const int64_t last = weights.rows * end / pieces;
          for (int64_t row = weights.rows * begin / pieces; row < last; row += kRowsAtOnce)
            (unpacker.*multiply)(left, row, std::min(kRowsAtOnce, last - row), result + row);
        });
  }

  void by_column(const runtime::Call& call, const float* left, int64_t first, int64_t end) const {
    const int64_t depth = shape_[2];
    Unpacker unpacker(step_.weights, call);
    std::vector<float> weights(depth);
    std::vector<float> sums(shape_[1]);
    auto* result = static_cast<float*>(call.buffers[step_.result]);
    for (int64_t column = first; column < end; ++column) {
      unpacker.unpack(column, weights.data());
      simd::matrix_times_vector(left, depth, shape_[1], depth, weights.data(), sums.data());
      for (int64_t row = 0; row < shape_[1]; ++row)
        result[row * step_.weights.rows + column] = sums[row];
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
