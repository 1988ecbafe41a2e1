// Nothing is known of a network's inputs, but a layer norm's result has a known length whatever
// they are. From there the weights bound what the next two matmuls can give, and so what they can
// add to a residual stream. Further on, such bounds are too loose to mean anything.
#include <fnmatch.h>

#include <cmath>
#include <cstring>

#include "base/parallel.h"
#include "base/tensor.h"
#include "passes/ranges.h"

namespace taut::passes {
namespace {

constexpr int kMostMatmuls = 2;

/// Of the part of a value that can be bounded.
struct Bound {
  double element = 0;
  double row = 0;  ///< The Euclidean length along the last axis.
  int matmuls = 0;
};

/// The largest sum of magnitudes, and the largest Euclidean length, of a matrix's columns.
std::pair<double, double> column_norms(const Tensor& matrix) {
  const int64_t width = matrix.shape()[1];
  std::vector<float> sums(width);
  std::vector<float> squares(width);
  parallel_for(width, 512, [&](int64_t begin, int64_t end) {
    std::vector<float> row(end - begin);
    for (int64_t first = begin; first < matrix.count(); first += width) {
      std::memcpy(row.data(), static_cast<const float*>(matrix.data()) + first,
                  row.size() * sizeof(float));
      for (int64_t i = begin; i < end; ++i) {
        sums[i] += std::abs(row[i - begin]);
        squares[i] += row[i - begin] * row[i - begin];
      }
    }
  });
  return {std::ranges::max(sums), std::sqrt(std::ranges::max(squares))};
}

class Bounds {
 public:
  /// The values must come in the graph's order.
  double add(Value value) {
    if (value.element() != DataType::float32 || value.rank() == 0 || is_constant(value)) return 0;
    Bound bound = derive(value);
    if (bound.row == 0) bound.row = bound.element * root_of_width(value);
    return (bounds_[value] = bound).element;
  }
  void alias(Value replacement, Value old) { bounds_[replacement] = of(old); }

 private:
  static double root_of_width(Value value) {
    return std::sqrt(static_cast<double>(value.size(-1).max()));
  }

  Bound of(Value value) const {
    const auto found = bounds_.find(value);
    return found != bounds_.end() ? found->second : Bound{};
  }

  Bound of_arithmetic(Value value) const {
    const Bound a = of(value.operand(0));
    const Tensor* fixed = present_contents(value.operand(1));
    if (fixed != nullptr && a.element == 0) return {};
    const Bound b = fixed != nullptr ? Bound{largest_magnitude(*fixed)} : of(value.operand(1));
    const int matmuls = std::max(a.matmuls, b.matmuls);
    if (value.is(Function::multiply)) return {a.element * b.element, a.row * b.element, matmuls};
    if (b.element > kLargestHalf && fixed != nullptr) return {};  // a mask, which Ranges knows of
    if (fixed == nullptr || value.size(-1) != fixed->count() ||
        value.operand(1).size(-1) != value.size(-1))
      return {a.element + b.element, 0, matmuls};
    return {a.element + b.element,
            a.row + column_norms(fixed->reshaped({fixed->count(), 1})).second, matmuls};
  }

  Bound derive(Value value) const {
    if (const auto* normalize = value.as<op::Normalize>()) {
      const bool of_rows =
          normalize->axes == Axes{value.rank() - 1} && value.size(-1).is_constant();
      return of_rows ? Bound{root_of_width(value), root_of_width(value)} : Bound{};
    }
    if (value.is(Function::add) || value.is(Function::subtract) || value.is(Function::multiply))
      return of_arithmetic(value);
    if (ir::is_any<op::Dot>(value)) {
      const Bound x = of(value.operand());
      const Tensor* weights = present_contents(value.operand(1));
      if (x.element == 0 || x.matmuls == kMostMatmuls || weights == nullptr ||
          weights->shape().size() != 2 || weights->count() == 0)
        return {};
      const auto [magnitudes, euclidean] = column_norms(*weights);
      return {std::min(x.element * magnitudes, x.row * euclidean), 0, x.matmuls + 1};
    }
    const bool never_grows = is_view(value) || value.is(Function::relu) ||
                             value.is(Function::gelu) || value.is(Function::gelu_tanh) ||
                             value.is(Function::silu) || value.is(Function::negate) ||
                             ir::is_any<op::Attention>(value);
    if (!never_grows) return {};
    const Bound x = of(value.operand(ir::is_any<op::Attention>(value) ? 2 : 0));
    const bool keeps_rows = ir::is_any<op::Reshape>(value) && value.operand().rank() > 0 &&
                            value.operand().size(-1) == value.size(-1);
    return {x.element, keeps_rows ? x.row : 0, x.matmuls};
  }

  std::unordered_map<Value, Bound> bounds_;
};

}  // namespace

const PrecisionOverride* find_override(Value value,
                                       const std::vector<PrecisionOverride>& overrides) {
  const auto found =
      std::find_if(overrides.rbegin(), overrides.rend(), [&](const PrecisionOverride& entry) {
        return std::ranges::any_of(value.node().origins, [&](const std::string& name) {
          return name == entry.nodes || fnmatch(entry.nodes.c_str(), name.c_str(), 0) == 0;
        });
      });
  return found != overrides.rend() ? &*found : nullptr;
}

void keep_wide(Graph& graph, DataType half, const std::vector<PrecisionOverride>& overrides) {
  Bounds bounds;
  graph.rewrite([&](Value value) {
    const double bound = half == DataType::float16 ? bounds.add(value) : 0;
    if (value.element() != DataType::float32 || is_view(value) || value.node().operands.empty() ||
        ir::is_any<op::Custom>(value))
      return Value();
    const PrecisionOverride* asked = find_override(value, overrides);
    if (asked != nullptr ? asked->precision != Precision::fp32 : bound <= kLargestHalf)
      return Value();
    // It is made again, since the marker cannot replace its own operand.
    const Value marker =
        graph.add(op::KeepWide{asked != nullptr ? format("it matches {}", quote(asked->nodes))
                                                : format("its weights let it reach {:.1e}", bound)},
                  {rebuild(value, value.node().operands)});
    bounds.alias(marker, value);
    return marker;
  });
}

}  // namespace taut::passes
