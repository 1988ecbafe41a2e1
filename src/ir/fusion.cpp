#include "ir/fusion.h"

#include "ir/chain.h"

namespace taut::ir {

Values inputs_of(const Node& fusion) {
  return sublist(fusion.operands, 0, length(std::get<op::Fusion>(fusion.op).region->inputs()));
}

Value buffer_owner(Value value) {
  while (const auto* fusion = value.as<op::Fusion>()) {
    const op::Destination& destination = fusion->destinations[value.index()];
    if (!destination.is_in_place()) break;
    value = value.operand(destination.buffer);
  }
  return value;
}

Value skipped_rows_of(const op::Fusion& fusion) {
  const Values& inputs = fusion.region->inputs();
  return !inputs.empty() && inputs[0].as<op::Input>()->name == kSkippedRows ? inputs[0] : Value();
}

Value deferred_rows_of(const op::Fusion& fusion) {
  const Values& inputs = fusion.region->inputs();
  const bool has_it = !inputs.empty() && inputs.back().as<op::Input>()->name == kDeferredRows;
  return has_it && links_of(fusion).empty() ? inputs.back() : Value();
}

Dim packed_tokens_of(const op::Fusion& fusion) {
  return outermost_size(fusion.destinations[0].type);
}

Dim outermost_size(const Type& type) {
  for (const int axis : type.memory_order()) {
    if (type.shape[axis] != 1) return type.shape[axis];
  }
  return 1;
}

Dims symbols_of(const op::Fusion& fusion) {
  Dims found;
  for (const op::Fusion* single : single_fusions(fusion)) {
    for (const Dim& symbol : symbols_of(*single->region)) find_or_add(found, symbol);
    for (const op::Destination& destination : single->destinations)
      for_each_size(destination, [&](Dim size) { collect_variables(size, found); });
  }
  return found;
}

std::vector<Type> types_in(const op::Fusion& fusion) {
  std::vector<Type> types;
  for (const op::Fusion* single : single_fusions(fusion)) {
    for (const auto& node : single->region->nodes()) types.push_back(node->result().type());
    for (const op::Destination& to : single->destinations) types.push_back(to.type);
  }
  return types;
}

}  // namespace taut::ir
