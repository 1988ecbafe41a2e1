#include "base/log.h"
#include "ir/composites/fft.h"
#include "ir/composites/grouped_matmul.h"
#include "ir/decompose.h"
#include "passes/precision/keep_fp32.h"
#include "passes/precision/ranges.h"
#include "passes/quantization/quantized.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

using Fp32Reasons = std::unordered_map<Value, std::string>;

/// Gives the reason to the float32 results of the nodes from `first` on. Those of their regions are
/// marked at once.
void note_fp32(const Graph& graph, int first, const std::string& reason, Fp32Reasons& reasons) {
  for (int i = first; i < length(graph.nodes()); ++i) {
    ir::Node& node = *graph.nodes()[i];
    if (!node.operands.empty() && node.result().element() == DataType::float32)
      reasons[node.result()] = reason;
    for (Graph* region : ir::regions_of(node.op)) {
      Fp32Reasons inner;
      note_fp32(*region, 0, reason, inner);
      mark_fp32(*region, inner);
    }
  }
}

void log_decomposition(Value composite) {
  if (ir::is_any<op::Attention>(composite)) {
    log(Severity::info,
        "attention with queries {} and values {} has no fused kernel on this device",
        composite.operand(0).type(), composite.operand(2).type());
  } else {
    log(Severity::verbose, "{} of {} is decomposed", ir::name(composite.node().op),
        composite.operand().type());
  }
}

bool holds_contraction(const ir::Node& composite) {
  bool found = false;
  for_each_graph(*decompose_aside(composite).graph, [&](const Graph& part) {
    found = found || std::ranges::any_of(values_of(part), ir::is_contraction);
  });
  return found;
}

}  // namespace

bool decompose_composites(Graph& graph, const std::function<bool(Value)>& keeps) {
  bool has_changed = false;
  Fp32Reasons reasons;
  const auto decompose_declined = [&](ir::Node& node) {
    const auto* composite = node.result().as<op::Composite>();
    if (composite == nullptr || keeps(node.result())) return Values();
    log_decomposition(node.result());
    has_changed = true;
    const int first = length(graph.nodes());
    Values results = decompose(node);
    if (!composite->fp32_reason().empty())
      note_fp32(graph, first, composite->fp32_reason(), reasons);
    return results;
  };
  graph.set_eager_rule(simplify_value);
  graph.rewrite_nodes(decompose_declined);
  graph.set_eager_rule({});
  if (!reasons.empty()) mark_fp32(graph, reasons);
  // A decomposition may use other composites.
  if (has_changed) decompose_composites(graph, keeps);
  return has_changed;
}

void decompose_for_quantization(Graph& graph, bool calibrates, bool quantizes_weights) {
  const auto is_dequantized = [](Value x) { return static_cast<bool>(find_dequantize(x)); };
  decompose_composites(graph, [&](Value composite) {
    if (calibrates && ir::is_any<op::Fft>(composite)) return false;
    // A grouped matmul takes quantized weights as it is.
    const bool is_quantized = (quantizes_weights && !ir::is_any<op::GroupedMatmul>(composite)) ||
                              std::ranges::any_of(composite.node().operands, is_dequantized);
    return !is_opaque_composite(composite) || !is_quantized || !holds_contraction(composite.node());
  });
}

}  // namespace taut::passes
