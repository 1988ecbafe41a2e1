#include "builder/tuning/trial_reference.h"

#include <unordered_map>

#include "base/tensor.h"
#include "builder/tuning/trial.h"
#include "ir/match.h"
#include "reference/evaluate.h"

namespace taut::builder {
namespace {

Tensor in_memory_order(const Tensor& tensor, const ir::Type& type) {
  return transposed(tensor, type.memory_order()).reshaped({tensor.count()});
}

std::vector<Tensor> with_parts_alone(const ir::op::Fusion& fusion,
                                     const std::vector<Tensor>& inputs, std::vector<Tensor> results,
                                     const Bindings& sizes) {
  if (std::ranges::none_of(fusion.destinations, &ir::op::Destination::is_in_place)) return results;
  const std::vector<Tensor> parts = reference::evaluate(*fusion.region, inputs, sizes);
  for (int i = 0; i < length(results); ++i) {
    const Tensor poisoned = reference::evaluate(ir::op::Broadcast{to_dims(results[i].shape())},
                                                {trial_poison(results[i].type())})[0];
    results[i] = reference::evaluate(ir::op::Place{fusion.destinations[i].starts},
                                     {poisoned, parts[i]}, sizes)[0];
  }
  return results;
}

}  // namespace

std::vector<ReferenceFusion> evaluate_fusions(const ir::Graph& fused,
                                              const std::vector<Tensor>& inputs,
                                              const Bindings& sizes) {
  std::unordered_map<ir::Value, Tensor> values;
  for (int i = 0; i < length(inputs); ++i) values[fused.inputs()[i]] = inputs[i];
  const auto tensor_of = [&](ir::Value x) {
    if (ir::is_any<ir::op::Allocate>(x)) return reference::evaluate(x.node().op, {}, sizes)[0];
    return is_constant(x) ? *constant_of(x) : values.at(x);
  };
  std::vector<ReferenceFusion> fusions;
  for (const auto& node : fused.nodes()) {
    const auto* own = std::get_if<ir::op::Fusion>(&node->op);
    if (own == nullptr) continue;
    const auto operands = transformed(node->operands, tensor_of);
    const auto results = reference::evaluate(node->op, operands, sizes);
    const auto read = sublist(operands, 0, length(own->region->inputs()));
    const auto parts = with_parts_alone(*own, read, results, sizes);
    ReferenceFusion& fusion = fusions.emplace_back(ReferenceFusion{node.get()});
    for (int i = 0; i < length(read); ++i)
      fusion.operands.push_back(in_memory_order(read[i], node->operands[i].type()));
    for (int i = 0; i < length(results); ++i) {
      values[node->result(i)] = results[i];
      fusion.results.push_back(in_memory_order(parts[i], node->results[i].type));
    }
  }
  return fusions;
}

}  // namespace taut::builder
