// A grouped matmul, one chosen expert after another. The threads share an expert's columns, and
// each converts the weights of a few columns at a time, which stay in its cache.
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
    if (!unpacker_) {
      const int64_t offset = storage_bytes(step_.type, first * depth);
      return as_floats(runtime::offset_by(call_.buffers[step_.weights], offset), step_.type,
                       count * depth, storage_);
    }
    storage_.resize(count * depth);
    for (int64_t i = 0; i < count; ++i) unpacker_->unpack(first + i, storage_.data() + i * depth);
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
      rows.results[i][column] = simd::inner_product(rows.inputs[i], own, step.depth);
  }
}

void multiply_by_panel(const GroupedMatmulStep& step, const ExpertRows& rows,
                       ExpertWeights& weights, int64_t first_row, int64_t begin, int64_t end) {
  const int64_t width = simd::panel_width();
  const int64_t count = length(rows.inputs);
  float* const panel = thread_scratch(packed_count(step.depth, width) + count * width);
  float* const products = panel + packed_count(step.depth, width);
  for (int64_t left = begin; left < end; left += width) {
    const int64_t columns = std::min(width, end - left);
    pack_panels(weights.rows(first_row + left, columns), step.depth, columns, 1, step.depth, panel);
    multiply({.rows = count,
              .columns = columns,
              .depth = step.depth,
              .locate = [&](int64_t row, const float** runs) { *runs = rows.inputs[row]; },
              .packed = panel,
              .epilogue = {.result = products},
              .stride = width});
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(products + i * width, columns, rows.results[i] + left);
  }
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

  const int64_t width = simd::panel_width();
  for (int64_t expert = 0; expert < step.experts; ++expert) {
    const ExpertRows& rows = groups[expert];
    const int64_t count = length(rows.inputs);
    const int64_t first_row = expert * step.columns;
    if (count == 0) continue;
    if (count == 1 && step.is_packed() &&
        multiply_row_by_halves(step.packed, call, site, rows.inputs[0], first_row, step.columns,
                               rows.results[0]))
      continue;
    const auto multiply_some = count <= kFewRows ? multiply_by_column : multiply_by_panel;
    run_parallel(site, ceil_div(step.columns, width), width * step.depth * (count + 8) / 32,
                 [&](int64_t begin, int64_t end) {
                   ExpertWeights weights(step, call);
                   multiply_some(step, rows, weights, first_row, begin * width,
                                 std::min(end * width, step.columns));
                 });
  }
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(GroupedMatmulStep step) {
  return load_function<GroupedMatmulStep, run_grouped_matmul>(std::move(step));
}

}  // namespace taut::cpu
