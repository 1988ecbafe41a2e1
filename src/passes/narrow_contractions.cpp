#include <unordered_set>
#include <utility>

#include "passes/ranges.h"
#include "passes/simplify.h"

namespace taut::passes {
namespace {

/// How many leading operands are multiplied, or are a table worth halving.
int narrowable_operands(Value value) {
  constexpr int64_t kSmallestTable = 1 << 16;
  if (value.node().operands.empty() || value.operand().element() != DataType::float32) return 0;
  if (is_contraction(value)) return value.as<op::Attention>() != nullptr ? 3 : 2;
  const Tensor* table =
      value.as<op::Gather>() != nullptr ? present_contents(value.operand()) : nullptr;
  return table != nullptr && table->count() >= kSmallestTable ? 1 : 0;
}

/// Decided before anything changes, while the ranges still describe the graph.
std::unordered_set<Value> find_safe_nodes(const Graph& graph, DataType half,
                                          const std::vector<PrecisionOverride>& overrides) {
  const Ranges ranges(graph, half);
  std::unordered_set<Value> safe;
  for (const auto& node : graph.nodes()) {
    const Values operands = sublist(node->operands, 0, narrowable_operands(node->result()));
    if (operands.empty()) continue;
    const PrecisionOverride* asked = find_override(node->result(), overrides);
    if (asked != nullptr
            ? asked->precision != Precision::fp32
            : std::ranges::all_of(operands, [&](Value x) { return ranges.may_narrow_operand(x); }))
      safe.insert(node->result());
  }
  return safe;
}

/// The same views of `narrowed` as `view` is of `base`. They take over the user's names, so that
/// the tensors can still be watched, and no contraction seems to come from its operands' nodes.
Value move_views(Value view, Value base, Value narrowed) {
  Values chain;
  for (; view != base; view = view.operand()) chain.push_back(view);
  std::ranges::reverse(chain);
  for (const Value link : chain) {
    ir::Node& old = link.node();
    link.graph().set_origins(std::exchange(old.origins, {}));
    narrowed = rebuild(link, {narrowed});
    if (old.names.empty() || !is_view(narrowed)) continue;
    narrowed.node().names = concatenated(narrowed.node().names, std::exchange(old.names, {}));
    narrowed.node().named_type = link.element();
  }
  return narrowed;
}

}  // namespace

void narrow_contractions(Graph& graph, DataType half,
                         const std::vector<PrecisionOverride>& overrides) {
  const std::unordered_set<Value> safe = find_safe_nodes(graph, half, overrides);
  std::unordered_map<Value, Value> narrowed;
  // The cast goes before views and concatenations, where it fuses into the producer.
  const std::function<Value(Value, bool)> narrow = [&](Value x, bool splits) {
    const Value base = view_base(x);
    if (!narrowed.contains(base)) {
      const auto narrow_part = [&](Value part) { return narrow(part, false); };
      const Values parts = splits && ir::is_any<op::Concat>(base)
                               ? transformed(base.node().operands, narrow_part)
                               : Values();
      graph.set_origins(base.node().origins);
      const Value made = parts.empty() ? cast(base, half) : rebuild(base, parts);
      narrowed[base] = made;
    }
    return move_views(x, base, narrowed[base]);
  };
  rewrite_and_simplify(graph, [&](Value value) {
    if (!safe.contains(value)) {
      if (!is_contraction(value) || narrowable_operands(value) == 0 ||
          find_override(value, overrides) != nullptr)
        return Value();
      return graph.add(op::KeepWide{format("{} would not hold its operands", half)},
                       {rebuild(value, value.node().operands)});
    }
    Values operands = value.node().operands;
    for (int i = 0; i < narrowable_operands(value); ++i) operands[i] = narrow(operands[i], true);
    graph.set_origins(value.node().origins);
    return widen(rebuild(value, operands));
  });
}

}  // namespace taut::passes
