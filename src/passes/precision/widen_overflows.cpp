#include <unordered_set>

#include "passes/patterns.h"
#include "passes/precision/keep_fp32.h"
#include "passes/precision/overflow_checks.h"
#include "passes/precision/ranges.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

/// For each large value: through how many more contractions it is taken to stay large.
using Reaches = std::unordered_map<Value, int>;

void raise(Reaches& reaches, Value value, int reach) {
  int& known = reaches[value];
  known = std::max(known, reach);
}

void add_overflow(const Graph& graph, const plan::Overflow& overflow, Reaches& reaches) {
  const auto add_sources = [&](Value narrow) {
    for (const Value cast : narrowing_casts(narrow))
      raise(reaches, view_base(cast.operand()), overflow.reach);
  };
  const auto is_named = [&](const std::string& name) { return contains(overflow.origins, name); };
  for (const Value value : values_of(graph)) {
    if (overflow.origins.empty() ? !ir::is_any<op::Input>(value)
                                 : std::ranges::none_of(value.node().origins, is_named))
      continue;
    if (contracts(value) && !overflow.has_contraction) {
      std::ranges::for_each(value.node().operands, add_sources);
    } else if (value.element() == DataType::float32) {
      raise(reaches, value, overflow.reach);
    } else {
      add_sources(value);
    }
  }
}

void spread(const Graph& graph, Reaches& reaches) {
  for (const Value value : values_of(graph)) {
    if (!is_real(value.element()) || (is_bounded(value) && !is_contraction(value))) continue;
    for (const Value operand : value.node().operands) {
      const auto found = reaches.find(operand);
      const int left = found != reaches.end() ? found->second : -1;
      const int cost = ir::is_any<op::Dot, op::Conv, op::GroupedMatmul>(value) ? 1 : 0;
      if (left >= cost) raise(reaches, value, left - cost);
    }
  }
}

/// An operand as it was before it was narrowed. Weights keep their rounding.
Value widened(Value x) {
  if (x.element() != DataType::float16) return x;
  if (ir::is_any<op::Cast>(x) && x.operand().element() == DataType::float32) return x.operand();
  if (is_view(x) || ir::is_any<op::Pad, op::Concat>(x))
    return rebuild(x, transformed(x.node().operands, widened));
  const auto* packed = x.as<op::Unpack>();
  if (packed == nullptr) return widen(x);
  op::Unpack in_fp32 = *packed;
  in_fp32.element = DataType::float32;
  return x.graph().add(in_fp32, x.node().operands);
}

}  // namespace

void widen_overflows(Graph& graph, const plan::Widening& widening) {
  const auto find_reaches = [&] {
    Reaches reaches;
    for (const plan::Overflow& overflow : widening.overflows)
      add_overflow(graph, overflow, reaches);
    spread(graph, reaches);
    return reaches;
  };
  const Reaches large = find_reaches();
  const auto is_large = [&](Value cast) { return widening.is_total || large.contains(cast); };
  std::unordered_set<Value> readers;
  std::unordered_map<Value, std::string> reasons;
  for (const Value value : values_of(graph)) {
    if (contracts(value) && std::ranges::any_of(value.node().operands, [&](Value x) {
          return std::ranges::any_of(narrowing_casts(x), is_large);
        }))
      readers.insert(value);
  }
  rewrite_and_simplify(graph, [&](Value value) {
    return readers.contains(value) ? rebuild(value, transformed(value.node().operands, widened))
                                   : Value();
  });
  // Those that were rebuilt are new values, with the same origins.
  for (const auto& entry : find_reaches()) {
    if (entry.first.element() == DataType::float32 &&
        !ir::is_any<op::Input, op::Dequantize, op::Unpack>(entry.first))
      reasons[entry.first] = "it has overflowed";
  }
  mark_fp32(graph, reasons);
}

}  // namespace taut::passes
