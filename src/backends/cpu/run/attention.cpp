// Attention a few queries at a time, so that their scores stay in the cache.
#include <cmath>
#include <limits>

#include "backends/cpu/run/product.h"
#include "backends/cpu/run/simd.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

constexpr int64_t kQueryRows = int64_t{8} * simd::kTileRows;
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

/// One operand with every size known.
struct Heads {
  int buffer;
  int64_t offset;
  Shape strides;

  Heads(const loop::Operand& operand, const Bindings& sizes)
      : buffer(operand.buffer),
        offset(evaluate(operand.view.offset, sizes)),
        strides(evaluate(operand.view.strides, sizes)) {}

  const void* row(const runtime::Call& call, DataType type, int64_t batch, int64_t head,
                  int64_t position) const {
    return runtime::offset_by(call.buffers[buffer],
                              storage_bytes(type, offset + batch * strides[0] + head * strides[1] +
                                                      position * strides[2]));
  }
};

class AttentionLaunch : public Launch {
 public:
  AttentionLaunch(const AttentionStep& step, const Bindings& sizes)
      : step_(step),
        attention_(step.attention),
        query_(attention_.query, sizes),
        key_(attention_.key, sizes),
        value_(attention_.value, sizes),
        bias_(attention_.bias, sizes),
        batch_(evaluate(attention_.batch, sizes)),
        heads_(evaluate(attention_.heads, sizes)),
        heads_per_key_(evaluate(attention_.heads_per_key(), sizes)),
        queries_(evaluate(attention_.queries, sizes)),
        keys_(evaluate(attention_.keys, sizes)),
        depth_(evaluate(attention_.depth, sizes)),
        value_depth_(evaluate(attention_.value_depth, sizes)) {}

  void run(const runtime::Call& call, const LaunchSite& site) const override {
    if (queries_ == 1) return decode(call, site);
    const int64_t blocks = ceil_div(queries_, kQueryRows);
    run_parallel(
        site, batch_ * heads_ * blocks, kQueryRows * keys_ * (depth_ + value_depth_) / 16,
        [&](int64_t begin, int64_t end) {
          float* const keys = thread_scratch(
              packed_count(depth_, keys_) + packed_count(keys_, value_depth_) + kQueryRows * keys_);
          float* const values = keys + packed_count(depth_, keys_);
          for (int64_t i = begin; i < end; ++i) {
            const int64_t matrix = i / blocks;
            if (i == begin || i % blocks == 0)
              pack_head(call, matrix / heads_, matrix % heads_ / heads_per_key_, keys, values);
            attend(call, matrix / heads_, matrix % heads_, i % blocks * kQueryRows, keys, values);
          }
        });
  }

 private:
  struct Rows {
    const float* first;
    int64_t stride;
  };

  /// Other heads lie between the rows, so each row is converted by itself.
  Rows rows_as_floats(const void* first, const Heads& operand, int64_t rows, int64_t width) const {
    const int64_t stride = operand.strides[2];
    if (attention_.type == DataType::float32) return {static_cast<const float*>(first), stride};
    thread_local std::vector<float> storage;
    storage.resize(rows * width);
    for (int64_t row = 0; row < rows; ++row) {
      convert(static_cast<const char*>(first) + storage_bytes(attention_.type, row * stride),
              attention_.type, storage.data() + row * width, DataType::float32, width);
    }
    return {storage.data(), width};
  }

  void pack_head(const runtime::Call& call, int64_t batch, int64_t head, float* keys,
                 float* values) const {
    const auto matrix = [&](const Heads& operand, int64_t width) {
      return rows_as_floats(operand.row(call, attention_.type, batch, head, 0), operand, keys_,
                            width);
    };
    Rows rows = matrix(key_, depth_);
    pack_panels(rows.first, depth_, keys_, 1, rows.stride, keys);
    rows = matrix(value_, value_depth_);
    pack_panels(rows.first, keys_, value_depth_, rows.stride, 1, values);
  }

  /// One query does not repay packing the keys and values.
  void decode(const runtime::Call& call, const LaunchSite& site) const {
    const int64_t cost = keys_ * (depth_ + value_depth_) / 8;
    run_parallel(site, batch_ * heads_, cost, [&](int64_t begin, int64_t end) {
      float* const query = thread_scratch(depth_ + keys_);
      float* const scores = query + depth_;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t batch = i / heads_;
        const int64_t head = i % heads_;
        const auto matrix = [&](const Heads& operand, int64_t width) {
          return rows_as_floats(operand.row(call, attention_.type, batch, head / heads_per_key_, 0),
                                operand, keys_, width);
        };
        convert(query_.row(call, attention_.type, batch, head, 0), attention_.type, query,
                DataType::float32, depth_);
        Rows rows = matrix(key_, depth_);
        simd::matrix_times_vector(rows.first, rows.stride, keys_, depth_, query, scores);
        weigh(call, batch, head, 0, scores);
        rows = matrix(value_, value_depth_);
        simd::vector_times_matrix(
            scores, rows.first, rows.stride, keys_, value_depth_,
            static_cast<float*>(call.buffers[step_.result]) + i * value_depth_);
      }
    });
  }

  /// Turns one query's scores into weights that sum to 1.
  void weigh(const runtime::Call& call, int64_t batch, int64_t head, int64_t query,
             float* scores) const {
    const int64_t seen =
        attention_.causal ? std::clamp<int64_t>(query + 1 + keys_ - queries_, 0, keys_) : keys_;
    const auto scale = static_cast<float>(attention_.scale);
    const auto cap = static_cast<float>(attention_.cap);
    if (cap > 0) {
      for (int64_t key = 0; key < seen; ++key) scores[key] *= scale / cap;
      simd::find_map(ir::Function::tanh)(scores, scores, scores, seen);
    }
    float factor = cap > 0 ? cap : scale;
    if (attention_.bias.present()) {
      const auto* bias =
          static_cast<const float*>(bias_.row(call, DataType::float32, batch, head, query));
      // Nothing is at most NaN.
      const auto hiding = static_cast<float>(attention_.hiding < 0 ? attention_.hiding : kNaN);
      simd::add_score_bias(scores, seen, std::exchange(factor, 1), bias, bias_.strides[3], hiding);
    }
    const bool sees_any = simd::softmax_row(scores, seen, factor);
    std::fill(scores + seen, scores + keys_, 0.0F);
    if (!sees_any && attention_.unguarded) std::fill(scores, scores + keys_, kNaN);
  }

  void attend(const runtime::Call& call, int64_t batch, int64_t head, int64_t first,
              const float* keys, float* values) const {
    float* const scores = values + packed_count(keys_, value_depth_);
    const int64_t rows = std::min(kQueryRows, queries_ - first);
    const auto rows_of = [](const float* matrix, int64_t stride) {
      return [=](int64_t row, const float** runs) { *runs = matrix + row * stride; };
    };
    const Rows queries =
        rows_as_floats(query_.row(call, attention_.type, batch, head, first), query_, rows, depth_);
    multiply({.rows = rows,
              .columns = keys_,
              .depth = depth_,
              .locate = rows_of(queries.first, queries.stride),
              .packed = keys,
              .epilogue = {.result = scores},
              .stride = keys_});
    for (int64_t row = 0; row < rows; ++row)
      weigh(call, batch, head, first + row, scores + row * keys_);
    float* result = static_cast<float*>(call.buffers[step_.result]) +
                    ((batch * queries_ + first) * heads_ + head) * value_depth_;
    multiply({.rows = rows,
              .columns = value_depth_,
              .depth = keys_,
              .locate = rows_of(scores, keys_),
              .packed = values,
              .epilogue = {.result = result},
              .stride = heads_ * value_depth_});
  }

  const AttentionStep& step_;
  const loop::Attention& attention_;
  Heads query_, key_, value_, bias_;
  int64_t batch_, heads_, heads_per_key_, queries_, keys_, depth_, value_depth_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(AttentionStep step) {
  return std::make_unique<SimpleKernel<AttentionStep, AttentionLaunch>>(std::move(step));
}

}  // namespace taut::cpu
