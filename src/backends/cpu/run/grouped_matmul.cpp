// A grouped matmul. The threads share the chosen experts' columns, and each converts the weights of
// a few columns at a time, which stay in its cache.
#include "backends/cpu/run/product.h"
#include "backends/cpu/run/rows.h"
#include "backends/cpu/run/unpacker.h"

namespace taut::cpu {
namespace {

/// Rows of the experts' weights as floats, for one thread.
class ExpertWeights {
 public:
  ExpertWeights(const GroupedMatmulStep& step, const runtime::Call& call)
      : step_(step), call_(call) {
    if (step.is_packed()) unpacker_.emplace(step.packed, call);
  }

  /// `count` rows from `first` on, `depth` apart. They last until the next call.
  const float* rows(int64_t first, int64_t count) {
    const int64_t depth = step_.depth;
    const void* dense = unpacker_ ? nullptr
                                  : runtime::offset_by(call_.buffers[step_.weights],
                                                       storage_bytes(step_.type, first * depth));
    if (!unpacker_ && step_.type == DataType::float32) return static_cast<const float*>(dense);
    storage_.resize(count * depth);
    if (unpacker_) {
      for (int64_t i = 0; i < count; ++i) unpacker_->unpack(first + i, storage_.data() + i * depth);
    } else {
      simd::convert_to_floats(dense, step_.type, storage_.data(), count * depth);
    }
    return storage_.data();
  }

 private:
  const GroupedMatmulStep& step_;
  const runtime::Call& call_;
  std::optional<Unpacker> unpacker_;
  std::vector<float> storage_;
};

/// The rows that have chosen one expert, and where their results go.
struct ExpertRows {
  std::vector<const float*> inputs;
  std::vector<float*> results;
};

void multiply_by_column(const GroupedMatmulStep& step, const ExpertRows& rows,
                        ExpertWeights& weights, int64_t first_row, int64_t begin, int64_t end) {
  for (int64_t column = begin; column < end; ++column) {
    const float* own = weights.rows(first_row + column, 1);
    for (int i = 0; i < length(rows.inputs); ++i)
      simd::matrix_times_vector(own, 0, 1, step.depth, rows.inputs[i], rows.results[i] + column);
  }
}

/// The columns fit one panel.
void multiply_by_panel(const GroupedMatmulStep& step, const ExpertRows& rows,
                       ExpertWeights& weights, int64_t first_row, int64_t begin, int64_t end) {
  const int64_t width = simd::panel_width();
  const int64_t count = length(rows.inputs);
  float* const panel = thread_scratch(packed_count(step.depth, width) + count * width);
  float* const products = panel + packed_count(step.depth, width);
  pack_panels(weights.rows(first_row + begin, end - begin), step.depth, end - begin, 1, step.depth,
              panel);
  multiply({.rows = count,
            .columns = end - begin,
            .depth = step.depth,
            .locate = [&](int64_t row, const float** runs) { *runs = rows.inputs[row]; },
            .packed = panel,
            .epilogue = {.result = products},
            .stride = width});
  for (int64_t i = 0; i < count; ++i)
    std::copy_n(products + i * width, end - begin, rows.results[i] + begin);
}

void run_grouped_matmul(const GroupedMatmulStep& step, const Bindings& sizes,
                        const runtime::Call& call, const LaunchSite& site) {
  constexpr int64_t kFewRows = 8;
  const int64_t row_count = evaluate(step.rows, sizes);
  const int64_t choices = evaluate(step.choices, sizes);
  std::vector<float> storage;
  const float* x = as_floats(call.buffers[step.x], step.type, row_count * step.depth, storage);
  const auto* chosen = static_cast<const int64_t*>(call.buffers[step.chosen]);
  std::vector<ExpertRows> groups(step.experts);
  for (int64_t pair = 0; pair < row_count * choices; ++pair) {
    const int64_t expert = chosen[pair] + (chosen[pair] < 0 ? step.experts : 0);
    const bool is_inside = expert >= 0 && expert < step.experts;
    if (!is_inside) site.report(call.tag);
    ExpertRows& group = groups[is_inside ? expert : 0];
    group.inputs.push_back(x + pair / choices * step.depth);
    group.results.push_back(static_cast<float*>(call.buffers[step.result]) + pair * step.columns);
  }

  std::vector<int64_t> pending;
  for (int64_t expert = 0; expert < step.experts; ++expert) {
    const ExpertRows& rows = groups[expert];
    const bool is_done = rows.inputs.empty() ||
                         (rows.inputs.size() == 1 && step.is_packed() &&
                          multiply_one_row(step.packed, call, site, rows.inputs[0],
                                           expert * step.columns, step.columns, rows.results[0]));
    if (!is_done) pending.push_back(expert);
  }
  if (pending.empty()) return;

  const int64_t width = simd::panel_width();
  const int64_t panels = ceil_div(step.columns, width);
  const int64_t cost = width * step.depth * (row_count * choices / length(pending) + 8) / 32;
  run_parallel(site, length(pending) * panels, cost, [&](int64_t begin, int64_t end) {
    ExpertWeights weights(step, call);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t expert = pending[item / panels];
      const int64_t left = item % panels * width;
      const ExpertRows& rows = groups[expert];
      const auto multiply_some =
          length(rows.inputs) <= kFewRows ? multiply_by_column : multiply_by_panel;
      multiply_some(step, rows, weights, expert * step.columns, left,
                    std::min(left + width, step.columns));
    }
  });
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(GroupedMatmulStep step) {
  return load_function<GroupedMatmulStep, run_grouped_matmul>(std::move(step));
}

}  // namespace taut::cpu
