// float16 flushes tiny values to zero. That only shows in a result if nothing on the way adds an
// offset or normalizes, so most networks get no check.
#include <cmath>
#include <limits>
#include <map>

#include "base/tensor.h"
#include "passes/patterns.h"
#include "passes/precision/keep_fp32.h"
#include "passes/precision/ranges.h"

namespace taut::passes {
namespace {

/// How a value shrinks with one input: it is about `gain * peak^degree`, where `peak` is the
/// input's largest magnitude.
struct Shrinkage {
  double gain = 1, degree = 1;
  /// The least peak at which the float16 contractions on the way keep their digits, or 0.
  double least_peak = 0;

  void round_to_half() {
    least_peak = std::max(least_peak, std::pow(kSmallestUsefulHalf / gain, 1 / degree));
  }
};

/// By the input's position. It is empty for a value that stays large however small the inputs are.
using Shrinkages = std::map<int, Shrinkage>;

/// As in a sum, the larger term counts.
void add_terms(Shrinkages& sum, const Shrinkages& terms) {
  for (const auto& [input, term] : terms) {
    Shrinkage& known = sum.try_emplace(input, term).first->second;
    const double least_peak = std::max(known.least_peak, term.least_peak);
    if (std::pair(-term.degree, term.gain) > std::pair(-known.degree, known.gain)) known = term;
    known.least_peak = least_peak;
  }
}

Shrinkages scaled(Shrinkages value, double factor) {
  if (!std::isnormal(factor)) return {};
  for (auto& entry : value) entry.second.gain *= factor;
  return value;
}

/// Where weights are inputs, so are biases: other inputs, added straight to a contraction's result.
bool is_bias(const Shrinkages& term, const Shrinkages& other) {
  const auto is_rounded = [](const auto& entry) { return entry.second.least_peak > 0; };
  const auto is_shared = [&](const auto& entry) { return other.contains(entry.first); };
  return std::ranges::any_of(other, is_rounded) && std::ranges::none_of(term, is_rounded) &&
         std::ranges::none_of(term, is_shared);
}

/// The root mean square of a constant. Any other value is taken to be about 1.
double typical_size(Value value) {
  const Tensor* contents = present_contents(view_base(skip_float_casts(view_base(value))));
  if (contents == nullptr) return 1;
  const Tensor reals = contents->cast(DataType::float64);
  double squares = 0;
  for (const double x : reals.values<double>()) squares += x * x;
  return std::sqrt(squares / static_cast<double>(std::max<int64_t>(reals.count(), 1)));
}

/// How many terms each element of a contraction or a reduction sums.
double term_count(Value value) {
  const auto number = [](Dim size) {
    return static_cast<double>(std::max<int64_t>(optimum(size), 1));
  };
  if (ir::is_any<op::Dot, op::GroupedMatmul>(value)) return number(value.operand().size(-1));
  if (ir::is_any<op::Conv>(value))
    return number(value.operand(1).type().count()) / number(value.size(1));
  if (const auto* pool = value.as<op::WindowReduce>())
    return pool->reduction == Reduction::sum ? number(product(pool->window.size)) : 1;
  const auto* reduce = value.as<op::Reduce>();
  if (reduce == nullptr || reduce->reduction != Reduction::sum) return 1;
  return number(value.operand().type().count()) / number(value.type().count());
}

class ShrinkageAnalysis {
 public:
  explicit ShrinkageAnalysis(const std::vector<PrecisionOverride>& forced) : forced_(forced) {}

  /// From those of the graph's inputs, those of its outputs. A loop is followed for one trip.
  std::vector<Shrinkages> follow(const Graph& graph, const std::vector<Shrinkages>& inputs) {
    for (int i = 0; const Value input : graph.inputs()) found_[input] = inputs[i++];
    for (const auto& node : graph.nodes()) {
      const auto operands = transformed(node->operands, [&](Value x) { return found_[x]; });
      if (std::ranges::all_of(operands, &Shrinkages::empty)) continue;
      for (const Graph* region : ir::regions_of(node->op)) {
        const std::vector<Shrinkages> results = follow(*region, operands);
        for (int i = 0; i < length(node->results); ++i)
          add_terms(found_[node->result(i)], results[i]);
      }
      if (!ir::is_for_host(node->op) && is_real(node->result().element()))
        found_[node->result()] = derive(node->result(), operands);
    }
    return transformed(graph.outputs(), [&](const ir::Output& x) { return found_[x.value]; });
  }

 private:
  Shrinkages derive(Value value, std::vector<Shrinkages> x) const {
    if (contracts(value)) return of_contraction(value, std::move(x));
    if (value.is(Function::multiply)) return of_product(value, x);
    if (value.is(Function::divide))
      return x[1].empty() ? scaled(x[0], 1 / typical_size(value.operand(1))) : Shrinkages();
    if (ir::is_any<op::Reduce, op::WindowReduce>(value)) return scaled(x[0], term_count(value));
    if (maps_any(value, {Function::gelu, Function::gelu_tanh, Function::silu}))
      return scaled(x[0], 0.5);
    const bool adds = maps_any(value, {Function::add, Function::subtract, Function::max});
    const bool keeps_size =
        is_view(value) ||
        ir::is_any<op::Cast, op::KeepFp32, op::Pad, op::Concat, op::Gather, op::Scatter,
                   op::Prefix>(value) ||
        maps_any(value, {Function::copy, Function::negate, Function::abs, Function::sqrt,
                         Function::relu, Function::tanh, Function::min, Function::select});
    Shrinkages sum;
    for (int i = 0; (adds || keeps_size) && i < length(x); ++i) {
      if (adds &&
          (x[i].empty() ? typical_size(value.operand(i)) >= kLeastOffset : is_bias(x[i], x[1 - i])))
        return {};
      add_terms(sum, x[i]);
    }
    return sum;
  }

  static Shrinkages of_product(Value value, const std::vector<Shrinkages>& x) {
    Shrinkages result = x[0].empty() ? x[0] : scaled(x[0], typical_size(value.operand(1)));
    if (x[1].empty()) return result;
    for (const auto& [input, b] : scaled(x[1], typical_size(value.operand(0)))) {
      const auto [entry, is_new] = result.try_emplace(input, b);
      Shrinkage& a = entry->second;
      if (!is_new) a = {a.gain * b.gain, a.degree + b.degree, std::max(a.least_peak, b.least_peak)};
    }
    return result;
  }

  /// Its operands are rounded, and its result may be.
  Shrinkages of_contraction(Value value, std::vector<Shrinkages> x) const {
    const PrecisionOverride* asked = find_override(value, forced_);
    const auto round = [&](Shrinkages& rounded) {
      if (value.operand().element() != DataType::float16 || asked != nullptr) return;
      for (auto& entry : rounded) entry.second.round_to_half();
    };
    std::ranges::for_each(x, round);
    if (ir::is_any<op::Attention>(value)) return x[2];  // a mean of its values
    Shrinkages result = scaled(of_product(value, x), std::sqrt(term_count(value)));
    round(result);
    return result;
  }

  const std::vector<PrecisionOverride>& forced_;
  std::unordered_map<Value, Shrinkages> found_;
};

/// The input itself, but computed after a step that overflows if its peak is below `least_peak`.
/// Zeros throughout lose nothing.
Value after_check(Value input, double least_peak) {
  const auto in_fp32 = [](Value x) { return x.graph().add(op::KeepFp32{"it may be tiny"}, {x}); };
  Value peak = map(Function::abs, {input});
  // In two steps, so that many threads share the first.
  if (input.rank() > 1) peak = in_fp32(reduce(Reduction::max, peak, {input.rank() - 1}));
  if (input.rank() > 0) peak = reduce(Reduction::max, peak, axis_range(0, input.rank()));
  const Value alarm =
      select(less(0, peak) & less(peak, least_peak), scalar(peak, 2 * kLargestHalf), 0);
  const Value checked =
      input.graph().add(op::CheckOverflow{.port = input.as<op::Input>()->name}, {alarm});
  return in_fp32(select(less(checked, std::numeric_limits<double>::infinity()), input, 0));
}

}  // namespace

void check_small_inputs(Graph& graph, const std::vector<plan::State>& states,
                        const std::vector<PrecisionOverride>& forced) {
  const Values inputs = graph.inputs();
  std::vector<Shrinkages> own(inputs.size());
  for (int i = 0; i < length(inputs); ++i) {
    const bool is_state = std::ranges::count(states, i, &plan::State::input) > 0;
    if (inputs[i].element() == DataType::float32 && !is_state) own[i][i] = {};
  }
  Shrinkages exposed;
  for (const Shrinkages& output : ShrinkageAnalysis(forced).follow(graph, own))
    add_terms(exposed, output);
  std::erase_if(exposed, [](const auto& entry) { return entry.second.least_peak == 0; });
  if (exposed.empty()) return;

  // Every input is declared again, so that they stay in order.
  graph.rewrite([&](Value value) {
    if (!ir::is_any<op::Input>(value)) return Value();
    const Value input = graph.add(*value.as<op::Input>());
    const auto found =
        exposed.find(static_cast<int>(std::ranges::find(inputs, value) - inputs.begin()));
    return found != exposed.end() ? after_check(input, found->second.least_peak) : input;
  });
  graph.remove_inputs(inputs);
}

}  // namespace taut::passes
