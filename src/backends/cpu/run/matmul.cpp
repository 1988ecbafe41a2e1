#include "backends/cpu/run/product.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

/// A batch of matrices with every size known.
struct Matrices {
  DataType type;
  Shape shape, strides;
  int64_t offset;

  Matrices(DataType element, const Dims& sizes, const ir::Strided& view, const Bindings& bindings)
      : type(element),
        shape(evaluate(sizes, bindings)),
        strides(evaluate(view.strides, bindings)),
        offset(evaluate(view.offset, bindings)) {}

  const float* floats(const void* buffer, std::vector<float>& storage) const {
    return as_floats(static_cast<const char*>(buffer) + storage_bytes(type, offset), type,
                     span_of(shape, strides), storage);
  }

  /// As right operands.
  int64_t packed_each() const { return packed_count(shape[1], shape[2]); }
  int64_t packed_bytes() const {
    return storage_bytes(DataType::float32, shape[0] * packed_each());
  }

  void pack_one(const float* source, int64_t matrix, float* packed) const {
    pack_panels(source + matrix * strides[0], shape[1], shape[2], strides[1], strides[2], packed);
  }

  void pack(const LaunchSite& site, const void* buffer, void* packed) const {
    std::vector<float> storage;
    const float* source = floats(buffer, storage);
    run_parallel(site, shape[0], packed_each(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        pack_one(source, i, static_cast<float*>(packed) + i * packed_each());
    });
  }
};

class MatmulLaunch : public RowLaunch {
 public:
  MatmulLaunch(const MatmulStep& step, const Bindings& sizes)
      : step_(step),
        left_(step.matmul.type, step.matmul.sizes.left(), step.matmul.left.view, sizes),
        right_(step.matmul.type, step.matmul.sizes.right(), step.matmul.right.view, sizes) {}

  int64_t workspace_bytes() const override {
    return step_.packs_weights ? 0 : right_.packed_bytes();
  }

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    const void* right = call.buffers[step_.matmul.right.buffer];
    std::vector<float> storage;
    const float* left = left_.floats(call.buffers[step_.matmul.left.buffer], storage);
    Shape strides = left_.strides;
    Tensor by_rows;
    if (strides[2] > 1) {
      by_rows = gather_strided(left, DataType::float32, left_.shape, strides);
      left = by_rows.values<float>().data();
      strides = row_major_strides(left_.shape);
    }

    const auto describe = [&](int64_t batch, const void* packed) {
      return product_of(call, batch, left + batch * strides[0], strides[1], packed);
    };
    if (!step_.packs_weights && left_.shape[0] >= int64_t{4} * site.threads)
      return multiply_each_alone(site, right, describe);
    if (!step_.packs_weights) right_.pack(site, right, call.workspace);
    const auto* packed = static_cast<const char*>(step_.packs_weights ? right : call.workspace);
    multiply_all(site, left_.shape[0], [&](int64_t batch) {
      return describe(batch, packed + storage_bytes(packed_type(), batch * right_.packed_each()));
    });
  }

  void run_rows(const runtime::Call& call, int64_t first, int64_t count) const override {
    const auto floats = [&](int buffer) { return static_cast<const float*>(call.buffers[buffer]); };
    multiply_rows(product_of(call, 0, floats(step_.matmul.left.buffer) + left_.offset,
                             left_.strides[1], floats(step_.matmul.right.buffer)),
                  first, count);
  }

 private:
  DataType packed_type() const {
    return step_.packs_weights ? panel_type(right_.type) : DataType::float32;
  }

  Product product_of(const runtime::Call& call, int64_t batch, const float* left, int64_t stride,
                     const void* packed) const {
    return {.rows = left_.shape[1],
            .columns = right_.shape[2],
            .depth = left_.shape[2],
            .locate = [=](int64_t row, const float** runs) { *runs = left + row * stride; },
            .packed = packed,
            .epilogue =
                BoundEpilogue::of(step_.epilogue, call, batch * left_.shape[1] * right_.shape[2]),
            .stride = right_.shape[2],
            .packed_type = packed_type()};
  }

  /// A thread packs one matrix at a time, which then is still in its cache.
  void multiply_each_alone(const LaunchSite& site, const void* right,
                           const std::function<Product(int64_t, const float*)>& describe) const {
    std::vector<float> storage;
    const float* source = right_.floats(right, storage);
    const int64_t cost = right_.packed_each() * (left_.shape[1] + 16) / 32;
    run_parallel(site, left_.shape[0], cost, [&](int64_t begin, int64_t end) {
      float* const packed = thread_scratch(right_.packed_each());
      for (int64_t batch = begin; batch < end; ++batch) {
        right_.pack_one(source, batch, packed);
        multiply(describe(batch, packed));
      }
    });
  }

  const MatmulStep& step_;
  Matrices left_, right_;
};

class MatmulKernel : public SimpleKernel<MatmulStep, MatmulLaunch> {
 public:
  using SimpleKernel::SimpleKernel;

  std::optional<int> packed_buffer() const override {
    return step().packs_weights ? std::optional(step().matmul.right.buffer) : std::nullopt;
  }

  runtime::Memory pack(const void* contents) const override {
    const loop::Matmul& matmul = step().matmul;
    const Matrices weights(matmul.type, matmul.sizes.right(), matmul.right.view, {});
    runtime::Memory packed = allocate_host(weights.packed_bytes());
    weights.pack({}, contents, packed.get());
    return narrowed_panels(packed, weights.shape[0] * weights.packed_each(),
                           panel_type(matmul.type));
  }
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(MatmulStep step) {
  if (is_byte_integer(step.matmul.type)) return load_integer_step(std::move(step));
  return std::make_unique<MatmulKernel>(std::move(step));
}

}  // namespace taut::cpu
