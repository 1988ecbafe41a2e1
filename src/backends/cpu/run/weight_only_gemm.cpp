// A matmul with packed weights. Each thread unpacks a few columns at a time, which stay in its
// cache.
#include "backends/cpu/run/product.h"
#include "backends/cpu/run/unpacker.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

class WeightOnlyGemmLaunch : public Launch {
 public:
  WeightOnlyGemmLaunch(const WeightOnlyGemmStep& step, const Bindings& sizes)
      : step_(step),
        shape_(evaluate(step.matmul.sizes.left(), sizes)),
        strides_(evaluate(step.matmul.left.view.strides, sizes)),
        offset_(storage_bytes(step.matmul.type, evaluate(step.matmul.left.view.offset, sizes))) {}

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    constexpr int64_t kFewRows = 8;
    const void* given = runtime::offset_by(call.buffers[step_.matmul.left.buffer], offset_);
    const bool is_dense = step_.matmul.type == DataType::float32 && strides_[2] == 1 &&
                          (shape_[1] == 1 || strides_[1] == shape_[2]);
    std::optional<Tensor> copy;
    if (!is_dense)
      copy = gather_strided(given, step_.matmul.type, shape_, strides_).cast(DataType::float32);
    const auto* rows = static_cast<const float*>(copy ? copy->data() : given);
    if (shape_[1] == 1 && multiply_one_row(step_.weights, call, site, rows, 0, step_.weights.rows,
                                           static_cast<float*>(call.buffers[step_.result])))
      return;
    const int64_t width = simd::panel_width();
    const int64_t columns = step_.weights.rows;
    const int64_t cost = width * shape_[2] * (shape_[1] + 8) / 32;
    run_parallel(site, ceil_div(columns, width), cost, [&](int64_t begin, int64_t end) {
      const int64_t last = std::min(end * width, columns);
      shape_[1] <= kFewRows ? by_column(call, rows, begin * width, last)
                            : by_panel(call, rows, begin * width, last);
    });
  }

 private:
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
